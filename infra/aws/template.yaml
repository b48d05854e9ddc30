# aws cloudformation deploy --template-file infra/aws/template.yaml --stack-name rowcall \
#   --parameter-overrides BucketName=my-landing-bucket --capabilities CAPABILITY_IAM
AWSTemplateFormatVersion: "2010-09-09"
Description: A landing bucket that notifies a queue, and the least that Rowcall needs to read both.

Parameters:
  BucketName:
    Type: String
    AllowedPattern: "[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]"

Resources:
  Queue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Queue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: s3.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnEquals: {aws:SourceArn: !Sub "arn:${AWS::Partition}:s3:::${BucketName}"}
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}

  Bucket:
    Type: AWS::S3::Bucket
    DependsOn: QueuePolicy    # S3 sends a test message when the notification is set.
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BucketName: !Ref BucketName
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      NotificationConfiguration:
        QueueConfigurations:
          - {Event: "s3:ObjectCreated:*", Queue: !GetAtt Queue.Arn}
          - {Event: "s3:ObjectRemoved:*", Queue: !GetAtt Queue.Arn}

  ReaderPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Lets Rowcall read the landing bucket and take messages from its queue.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:ListBucket    # Without it, S3 answers 403 for an object that is not there.
            Resource: !Sub "arn:${AWS::Partition}:s3:::${BucketName}"
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub "arn:${AWS::Partition}:s3:::${BucketName}/*"
          - Effect: Allow
            Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
            Resource: !GetAtt Queue.Arn

Outputs:
  Url:
    Description: The source's `url`.
    Value: !Sub "s3://${Bucket}"
  QueueUrl:
    Description: The source's `queue`.
    Value: !Ref Queue
  ReaderPolicyArn:
    Description: Attach it to the role of the worker and the listener.
    Value: !Ref ReaderPolicy
