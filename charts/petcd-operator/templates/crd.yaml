{{- /* A template, since Helm never upgrades crds/. Kept, since deleting it deletes every cluster. */ -}}
{{- if .Values.crds.install }}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{ toYaml $crd }}
{{- end }}
