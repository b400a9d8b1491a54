# Teaches Argo CD the health of petcd's resources. A patch for its ConfigMap:
#   kubectl --namespace argocd patch configmap argocd-cm --patch-file manifests/argocd/health.yaml
data:
  resource.customizations.health.petcd.io_EtcdCluster: |
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "the operator has not seen this spec yet"}
    end
    local is = {Ready = {}, UpToDate = {}, Stalled = {}, Alarm = {}}
    for _, condition in ipairs(obj.status.conditions or {}) do
      is[condition.type] = condition
    end
    local function health(status, why)
      return {status = status, message = (why.reason or "Unknown") .. ": " .. (why.message or "")}
    end

    if is.UpToDate.reason == "Paused" or is.UpToDate.reason == "ScaledToZero" then
      return health("Suspended", is.UpToDate)
    elseif is.Stalled.status == "True" then
      return health("Degraded", is.Stalled)
    elseif is.Alarm.status == "True" then
      return health("Degraded", is.Alarm)
    elseif is.UpToDate.status ~= "True" then
      return health("Progressing", is.UpToDate)
    elseif is.Ready.status ~= "True" then
      return health("Progressing", is.Ready)
    end
    return health("Healthy", is.Ready)
  resource.customizations.health.petcd.io_EtcdBackup: |
    local health = {status = "Progressing", message = "the operator has not seen this backup yet"}
    for _, condition in ipairs(obj.status and obj.status.conditions or {}) do
      local message = condition.reason .. ": " .. (condition.message or "")
      if condition.status == "True" then
        if condition.type == "Ready" then
          return {status = "Healthy", message = message}
        elseif condition.type == "Stalled" then
          return {status = "Degraded", message = message}
        end
        health.message = message
      end
    end
    return health
  resource.customizations.health.petcd.io_EtcdTenant: |
    local health = {status = "Progressing", message = "the operator has not seen this spec yet"}
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return health
    end
    local shown = {Ready = "Healthy", Reconciling = "Progressing", Stalled = "Degraded"}
    for _, condition in ipairs(obj.status.conditions or {}) do
      if condition.status == "True" then
        health.status = shown[condition.type]
        health.message = condition.reason .. ": " .. (condition.message or "")
      end
    end
    return health
