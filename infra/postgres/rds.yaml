AWSTemplateFormatVersion: "2010-09-09"
Description: A parameter group that lets Rowcall read an RDS for PostgreSQL instance's log. Attach it, then reboot.

Parameters:
  Family:
    Type: String
    Default: postgres16
    Description: The instance's major version.
  MaxSlotWalMegabytes:
    Type: Number
    Default: 10240
    MinValue: 1024
    Description: The most WAL that a slot may keep. Choose what the instance's storage can spare.

Resources:
  ParameterGroup:
    Type: AWS::RDS::DBParameterGroup
    Properties:
      Description: Logical replication, with a limit on retained WAL
      Family: !Ref Family
      Parameters:
        rds.logical_replication: "1"
        max_slot_wal_keep_size: !Ref MaxSlotWalMegabytes

Outputs:
  ParameterGroupName:
    Value: !Ref ParameterGroup
