apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "petcd-operator.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "petcd-operator.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- $running := lookup "apps/v1" "Deployment" .Release.Namespace (include "petcd-operator.name" .) }}
  {{- if eq (dig "spec" "template" "metadata" "labels" "app.kubernetes.io/version" "" $running) "0.1.0" }}
  # The operator of 0.1.0 takes no Lease, so its pods must be gone before the new ones start.
  strategy:
    type: Recreate
  {{- else }}
  # All old pods stop at once, so two versions do not take turns. Recreate would also wait until
  # they are gone, which a pod on a lost node never is.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 100%}
  {{- end }}
  selector:
    matchLabels:
      {{- include "petcd-operator.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- /* It dials members that are not ready, which a mesh's proxy would refuse. Values win. */}}
        {{- $labels := dict "sidecar.istio.io/inject" "false" "istio.io/dataplane-mode" "none" "kuma.io/sidecar-injection" "disabled" }}
        {{- $annotations := dict "linkerd.io/inject" "disabled" "consul.hashicorp.com/connect-inject" "false" }}
        {{- range $key, $_ := .Values.podAnnotations }}
        {{- $_ := unset $labels $key }}
        {{- end }}
        {{- merge (include "petcd-operator.labels" . | fromYaml) (.Values.podLabels | default dict) $labels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict) (.Values.podAnnotations | default dict) $annotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "petcd-operator.serviceAccount" . | quote }}
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      tolerations:
        {{- with .Values.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        # Kubernetes would leave the pod on a lost node for five minutes.
        {{- range list "unreachable" "not-ready" }}
        - {key: node.kubernetes.io/{{ . }}, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
        {{- end }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- if not (hasKey .Values.affinity "podAntiAffinity") }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
            - weight: 100
              podAffinityTerm:
                topologyKey: {{ . }}
                labelSelector:
                  matchLabels:
                    {{- include "petcd-operator.selector" $ | nindent 20 }}
            {{- end }}
        {{- end }}
      containers:
        - name: operator
          image: {{ include "petcd-operator.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [petcd-operator]
          args:
            - --log-level={{ .Values.logLevel }}
            {{- if gt (int .Values.replicas) 1 }}
            - --lease={{ .Release.Namespace }}/{{ include "petcd-operator.name" . }}
            {{- end }}
            {{- with .Values.clusterDomain }}
            - --cluster-domain={{ . }}
            {{- end }}
            {{- range .Values.watchNamespaces }}
            - --namespace={{ . }}
            {{- end }}
          env:
            # The image of clusters that name none.
            - name: PETCD_MEMBER_IMAGE
              value: {{ include "petcd-operator.image" . | quote }}
            # Its name in the Lease. Without it, kopf also looks its user up in /etc/passwd.
            - name: POD_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: health
              containerPort: 8080
            - name: metrics
              containerPort: 8081
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 10
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
