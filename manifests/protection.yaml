# Written by scripts/generate-manifests from charts/petcd-operator/files/protection.yaml.
# These policies need Kubernetes 1.30 or later.
# The first enforces spec.deletionProtection in the API server, so it needs no running operator.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: deletion-protection.petcd.io
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [petcd.io]
        apiVersions: ["*"]
        resources: [etcdclusters]
        operations: [DELETE]
      - apiGroups: [petcd.io]
        apiVersions: ["*"]
        resources: [etcdclusters/status]
        operations: [UPDATE]
  validations:
    # A namespace that is being deleted loses its pods and volumes whatever happens here. Holding
    # the EtcdCluster back would save nothing, and leave the namespace Terminating for ever.
    - expression: >-
        request.operation != 'DELETE' ||
        !oldObject.?spec.?deletionProtection.orValue(false) ||
        has(namespaceObject.metadata.deletionTimestamp)
      reason: Forbidden
      message: spec.deletionProtection is true; set it to false, then delete the EtcdCluster
    # How the operator, which may neither delete an EtcdCluster nor read this policy, sees it at work.
    - expression: >-
        request.operation != 'UPDATE' ||
        request.?options.?fieldManager.orValue('') != 'petcd-protection-probe'
      reason: Forbidden
      message: deletionProtection is enforced here
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: deletion-protection.petcd.io
spec:
  policyName: deletion-protection.petcd.io
  validationActions: [Deny]
---
# The operator's Jobs read whole databases, and mount any claim or Secret that they are told to.
# Only a user who could do as much with the namespace's Secrets may tell them where to go.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: backups.petcd.io
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [petcd.io]
        apiVersions: ["*"]
        resources: [etcdbackups, etcdbackups/status, etcdclusters]
        operations: [CREATE, UPDATE]
  variables:
    - name: readsSecrets
      expression: >-
        authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
    - name: isBackup
      expression: request.resource.resource == 'etcdbackups'
    - name: isNew
      expression: request.operation == 'CREATE'
    - name: isStatus
      expression: request.?subResource.orValue('') == 'status'
  validations:
    # How the operator, which may not read this policy, sees it at work.
    - expression: >-
        !variables.isStatus ||
        request.?options.?fieldManager.orValue('') != 'petcd-protection-probe'
      reason: Forbidden
      message: the rights to backups are enforced here
    - expression: >-
        !(variables.isBackup && variables.isNew && has(object.spec.destination)) ||
        variables.readsSecrets
      reason: Forbidden
      message: >-
        spec.destination takes the right to get the namespace's Secrets; leave it out to use the
        cluster's destination
    - expression: >-
        !variables.isBackup ||
        !object.metadata.?annotations[?'petcd.io/discard'].hasValue() ||
        (!variables.isNew &&
          oldObject.metadata.?annotations[?'petcd.io/discard'].orValue('') ==
          object.metadata.annotations['petcd.io/discard']) ||
        variables.readsSecrets
      reason: Forbidden
      message: the annotation petcd.io/discard takes the right to get the namespace's Secrets
    - expression: "!variables.isStatus || variables.readsSecrets"
      reason: Forbidden
      message: writing a backup's status takes the right to get the namespace's Secrets
    - expression: >-
        variables.isBackup || !has(object.spec) || !has(object.spec.restore) ||
        (!variables.isNew && has(oldObject.spec.restore) &&
          oldObject.spec.restore == object.spec.restore) ||
        variables.readsSecrets
      reason: Forbidden
      message: spec.restore takes the right to get the namespace's Secrets
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: backups.petcd.io
spec:
  policyName: backups.petcd.io
  validationActions: [Deny]
---
# A tenant that adopts keys reads and changes what others wrote. Only a user who could do as much
# with the Secrets of the cluster's namespace may make one, or point it elsewhere.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tenants.petcd.io
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [petcd.io]
        apiVersions: ["*"]
        resources: [etcdtenants, etcdtenants/status]
        operations: [CREATE, UPDATE]
  variables:
    - name: clusterNamespace
      expression: object.spec.?clusterNamespace.orValue(request.namespace)
    - name: adoptsAsBefore
      expression: >-
        request.operation == 'UPDATE' && oldObject.spec.adoptKeys &&
        oldObject.spec.clusterName == object.spec.clusterName &&
        oldObject.spec.?clusterNamespace.orValue(request.namespace) == variables.clusterNamespace &&
        oldObject.spec.?confineUser.orValue('') == object.spec.?confineUser.orValue('')
  validations:
    # How the operator, which may not read this policy, sees it at work.
    - expression: request.?options.?fieldManager.orValue('') != 'petcd-protection-probe'
      reason: Forbidden
      message: the rights of tenants are enforced here
    - expression: >-
        !object.spec.adoptKeys || variables.adoptsAsBefore ||
        authorizer.group('').resource('secrets').namespace(variables.clusterNamespace).check('get').allowed()
      reason: Forbidden
      message: spec.adoptKeys takes the right to get the Secrets of the cluster's namespace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tenants.petcd.io
spec:
  policyName: tenants.petcd.io
  validationActions: [Deny]
