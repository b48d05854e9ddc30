// A container whose events reach a Storage queue, and the least that Rowcall needs to read both.
//   az deployment group create --resource-group my-group --template-file infra/azure/main.bicep \
//     --parameters accountName=mylanding principalId=<object id of the worker's identity>

@minLength(3)
@maxLength(24)
param accountName string

@description('The object id of the identity that the worker and the listener run as.')
param principalId string

param containerName string = 'datalake'
param queueName string = 'rowcall'
param location string = resourceGroup().location

var blobDataReader = '2a2b9908-6ea1-4ae2-8e65-a410df84e7d1'
var queueMessageProcessor = '8a0f0c08-91a1-4084-bc3d-661d67233fed'
var queueMessageSender = 'c6a89b2d-59bc-44d0-9896-0f6e12d7b80a'

resource account 'Microsoft.Storage/storageAccounts@2023-05-01' = {
  name: accountName
  location: location
  kind: 'StorageV2'
  sku: { name: 'Standard_LRS' }
  properties: {
    allowBlobPublicAccess: false
    minimumTlsVersion: 'TLS1_2'
    supportsHttpsTrafficOnly: true
  }

  resource blobs 'blobServices' = {
    name: 'default'
    resource container 'containers' = {
      name: containerName
    }
  }

  resource queues 'queueServices' = {
    name: 'default'
    resource queue 'queues' = {
      name: queueName
    }
  }
}

resource topic 'Microsoft.EventGrid/systemTopics@2022-06-15' = {
  name: '${accountName}-events'
  location: location
  identity: { type: 'SystemAssigned' }
  properties: {
    source: account.id
    topicType: 'Microsoft.Storage.StorageAccounts'
  }
}

resource topicSends 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(account.id, topic.id, queueMessageSender)
  scope: account
  properties: {
    principalId: topic.identity.principalId
    principalType: 'ServicePrincipal'
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', queueMessageSender)
  }
}

resource arrivals 'Microsoft.EventGrid/systemTopics/eventSubscriptions@2022-06-15' = {
  parent: topic
  name: 'rowcall'
  dependsOn: [topicSends]
  properties: {
    deliveryWithResourceIdentity: {
      identity: { type: 'SystemAssigned' }
      destination: {
        endpointType: 'StorageQueue'
        properties: { resourceId: account.id, queueName: account::queues::queue.name }
      }
    }
    filter: {
      subjectBeginsWith: '/blobServices/default/containers/${containerName}/blobs/'
      includedEventTypes: ['Microsoft.Storage.BlobCreated', 'Microsoft.Storage.BlobDeleted']
    }
  }
}

resource rowcallReadsBlobs 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(account.id, containerName, principalId, blobDataReader)
  scope: account::blobs::container
  properties: {
    principalId: principalId
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', blobDataReader)
  }
}

resource rowcallTakesMessages 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(account.id, queueName, principalId, queueMessageProcessor)
  scope: account::queues::queue
  properties: {
    principalId: principalId
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', queueMessageProcessor)
  }
}

@description('For AZURE_STORAGE_ACCOUNT_URL.')
output accountUrl string = account.properties.primaryEndpoints.blob
output url string = 'az://${containerName}'
output queue string = queueName
