# A Prometheus rule file. It expects the jobs and labels that docs/kubernetes/monitoring.md lists.
groups:
  # From the members, so these fire without the operator.
  - name: petcd-members
    rules:
      - alert: PetcdMemberDown
        expr: up{job="petcd"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} does not answer scrapes"
          runbook_url: docs/kubernetes/monitoring.md#petcdmemberdown
      - alert: PetcdNoLeader
        expr: max by (namespace, etcd_cluster) (etcd_server_has_leader{job="petcd"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.etcd_cluster }} has no leader"
          runbook_url: docs/kubernetes/monitoring.md#petcdnoleader
      - alert: PetcdLeaderChanges
        # A roll changes the leader once or twice.
        expr: |
          max by (namespace, etcd_cluster) (
            increase(etcd_server_leader_changes_seen_total{job="petcd"}[15m])
          ) > 4
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.etcd_cluster }} keeps changing its leader"
          runbook_url: docs/kubernetes/monitoring.md#petcdleaderchanges
      - alert: PetcdSlowDisk
        expr: |
          histogram_quantile(0.99, rate(etcd_disk_wal_fsync_duration_seconds_bucket{job="petcd"}[5m]))
            > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} takes over 0.5 s to sync its log"
          runbook_url: docs/kubernetes/monitoring.md#petcdslowdisk
      - alert: PetcdQuotaNearlyFull
        expr: |
          max by (namespace, etcd_cluster) (
            etcd_mvcc_db_total_size_in_bytes{job="petcd"} / etcd_server_quota_backend_bytes{job="petcd"}
          ) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.etcd_cluster }} fills over 80% of its quota"
          runbook_url: docs/kubernetes/monitoring.md#petcdquotanearlyfull

  # From what the operator says of each cluster.
  - name: petcd-clusters
    rules:
      - alert: PetcdClusterUnavailable
        # Each reason that is left out has an alert of its own.
        expr: |
          max by (namespace, etcd_cluster) (
            petcd_cluster_condition{
              type="Ready", status!="True", reason!="Fenced", reason!="SourceUnreachable", reason!="SourceLost"
            }
          ) and on (namespace, etcd_cluster) petcd_cluster_desired_members > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.etcd_cluster }} takes no writes"
          runbook_url: docs/kubernetes/monitoring.md#petcdclusterunavailable
      - alert: PetcdClusterDegraded
        expr: |
          max by (namespace, etcd_cluster) (0 < petcd_cluster_ready_members < petcd_cluster_voters)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.etcd_cluster }} has a voter that does not serve"
          runbook_url: docs/kubernetes/monitoring.md#petcdclusterdegraded
      - alert: PetcdClusterStalled
        # Without the reason, whose every change would start the five minutes again.
        expr: max by (namespace, etcd_cluster) (petcd_cluster_condition{type="Stalled", status="True"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.etcd_cluster }} needs a person"
          runbook_url: docs/kubernetes/monitoring.md#petcdclusterstalled
      - alert: PetcdClusterAlarm
        expr: |
          max by (namespace, etcd_cluster, reason) (
            petcd_cluster_condition{type="Alarm", status="True", reason!="Fenced"}
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.etcd_cluster }} has the alarm {{ $labels.reason }}"
          runbook_url: docs/kubernetes/monitoring.md#petcdclusteralarm
      - alert: PetcdClusterVolumeDeleted
        expr: |
          max by (namespace, etcd_cluster, reason) (petcd_cluster_condition{type="VolumeDeleted", status="True"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.etcd_cluster }} has data on a claim that was deleted"
          runbook_url: docs/kubernetes/monitoring.md#petcdclustervolumedeleted
      - alert: PetcdClusterDataDisputed
        expr: |
          max by (namespace, etcd_cluster) (
            petcd_cluster_condition{type="Stalled", status="True", reason="DisputedData"}
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.etcd_cluster }} may have lost writes that one member still holds"
          runbook_url: docs/kubernetes/monitoring.md#petcdclusterdatadisputed
      - alert: PetcdClusterFenced
        expr: |
          max by (namespace, etcd_cluster) (
            petcd_cluster_condition{type="Ready", reason="Fenced"}
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.etcd_cluster }} is fenced, and still serves stale reads"
          runbook_url: docs/kubernetes/monitoring.md#petcdclusterfenced
      - alert: PetcdStandbyLagging
        expr: |
          max by (namespace, etcd_cluster) (
            petcd_cluster_condition{type="Synced", reason="Lagging"}
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.etcd_cluster }} does not keep up with its source"
          runbook_url: docs/kubernetes/monitoring.md#petcdstandbylagging
      - alert: PetcdStandbySourceUnreachable
        expr: |
          max by (namespace, etcd_cluster) (
            petcd_cluster_condition{type="Synced", reason="SourceUnreachable"}
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.etcd_cluster }} cannot reach its source"
          runbook_url: docs/kubernetes/monitoring.md#petcdstandbysourceunreachable
      - alert: PetcdStandbySourceLost
        expr: |
          max by (namespace, etcd_cluster) (
            petcd_cluster_condition{type="Synced", reason="SourceLost"}
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.etcd_cluster }} has a source that was restored or replaced"
          runbook_url: docs/kubernetes/monitoring.md#petcdstandbysourcelost
      - alert: PetcdImageOutdated
        expr: max by (namespace, etcd_cluster) (petcd_cluster_condition{type="ImageOutdated", status="True"})
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.etcd_cluster }} runs an older image than its operator"
          runbook_url: docs/kubernetes/monitoring.md#petcdimageoutdated
      - alert: PetcdClusterSharedNode
        expr: |
          max by (namespace, etcd_cluster) (petcd_cluster_condition{type="SharedNode", status="True"})
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.etcd_cluster }} would lose its quorum with one node"
          runbook_url: docs/kubernetes/monitoring.md#petcdclustersharednode
      - alert: PetcdClusterPaused
        expr: max by (namespace, etcd_cluster) (petcd_cluster_paused) == 1
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.etcd_cluster }} has been paused for a day"
          runbook_url: docs/kubernetes/monitoring.md#petcdclusterpaused
      - alert: PetcdCertificateExpiring
        # A short-lived certificate is always within a week of its end.
        expr: |
          min by (namespace, etcd_cluster, secret) (
            petcd_cluster_certificate_expiry_timestamp_seconds - time()
          ) < on (namespace, etcd_cluster) group_left
          clamp_max(
            max by (namespace, etcd_cluster) (petcd_cluster_certificate_lifetime_seconds) / 6, 7 * 86400
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The certificate in {{ $labels.namespace }}/{{ $labels.secret }} is near or past its end"
          runbook_url: docs/kubernetes/monitoring.md#petcdcertificateexpiring
      - alert: PetcdContinuousBackupBehind
        expr: |
          max by (namespace, etcd_cluster) (petcd_cluster_backup_lag_seconds) > 120
            and on (namespace, etcd_cluster) petcd_cluster_desired_members > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The continuous backup of {{ $labels.namespace }}/{{ $labels.etcd_cluster }} is over two minutes behind"
          runbook_url: docs/kubernetes/monitoring.md#petcdcontinuousbackupbehind
      - alert: PetcdContinuousBackupRetrying
        expr: |
          max by (namespace, etcd_cluster) (
            petcd_cluster_condition{type="ContinuousBackup", reason="BackupRetrying"}
          )
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A part of the continuous backup of {{ $labels.namespace }}/{{ $labels.etcd_cluster }} keeps failing"
          runbook_url: docs/kubernetes/monitoring.md#petcdcontinuousbackupretrying
      - alert: PetcdRehearsalFailed
        expr: |
          max by (namespace, etcd_cluster) (
            petcd_cluster_condition{type="Rehearsed", reason="RehearsalFailed"}
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The backup of {{ $labels.namespace }}/{{ $labels.etcd_cluster }} failed its rehearsal"
          runbook_url: docs/kubernetes/monitoring.md#petcdrehearsalfailed
      - alert: PetcdBackupFailed
        expr: |
          max by (namespace, etcd_cluster) (
            petcd_cluster_backup_failure_timestamp_seconds unless
            petcd_cluster_backup_success_timestamp_seconds >= petcd_cluster_backup_failure_timestamp_seconds
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The last backup of {{ $labels.namespace }}/{{ $labels.etcd_cluster }} failed"
          runbook_url: docs/kubernetes/monitoring.md#petcdbackupfailed
      - alert: PetcdBackupOverdue
        expr: |
          max by (namespace, etcd_cluster) (time() - petcd_cluster_backup_due_timestamp_seconds) > 3600
            and on (namespace, etcd_cluster) petcd_cluster_desired_members > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A backup of {{ $labels.namespace }}/{{ $labels.etcd_cluster }} is an hour late"
          runbook_url: docs/kubernetes/monitoring.md#petcdbackupoverdue
      - alert: PetcdNotBackedUp
        # A suspended schedule has no due time, and is not expected to make a first backup.
        expr: |
          max by (namespace, etcd_cluster) (
            petcd_cluster_condition{type="BackedUp", status!="True"} unless (
              petcd_cluster_condition{type="BackedUp", reason="NoBackupYet"}
                unless on (namespace, etcd_cluster) petcd_cluster_backup_due_timestamp_seconds
            )
          ) and on (namespace, etcd_cluster) petcd_cluster_desired_members > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.etcd_cluster }} is not backed up"
          runbook_url: docs/kubernetes/monitoring.md#petcdnotbackedup
      - alert: PetcdBackupNotPruned
        expr: |
          max by (namespace, etcd_cluster) (
            petcd_cluster_condition{type="BackedUp", reason="DiscardFailed"}
          )
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "An old backup of {{ $labels.namespace }}/{{ $labels.etcd_cluster }} cannot be deleted"
          runbook_url: docs/kubernetes/monitoring.md#petcdbackupnotpruned

  - name: petcd-tenants
    rules:
      - alert: PetcdTenantQuotaNearlyFull
        expr: |
          max by (namespace, etcd_cluster, prefix) (
            petcd_quota_live_bytes{job="petcd"} / petcd_quota_limit_bytes{job="petcd"}
          ) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.prefix }} in {{ $labels.namespace }}/{{ $labels.etcd_cluster }} is above 80% of its quota"
          runbook_url: docs/kubernetes/monitoring.md#petcdtenantquotanearlyfull
      - alert: PetcdTenantNotReady
        # A cluster that is down has alerts of its own, and needs none for each of its tenants.
        expr: |
          max by (namespace, etcd_cluster, tenant) (petcd_tenant_ready{reason!="ClusterUnavailable"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The tenant {{ $labels.tenant }} of {{ $labels.namespace }}/{{ $labels.etcd_cluster }} is not Ready"
          runbook_url: docs/kubernetes/monitoring.md#petcdtenantnotready

  - name: petcd-operator
    rules:
      - alert: PetcdOperatorDown
        expr: up{job="petcd-operator"} == 0 or absent(up{job="petcd-operator"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A replica of the petcd operator is down, or there is none
          runbook_url: docs/kubernetes/monitoring.md#petcdoperatordown
      - alert: PetcdClusterUnmanaged
        # Only the replica that holds the Lease reports on clusters, but every replica is up.
        expr: |
          group by (namespace, etcd_cluster) (up{job="petcd"})
            unless on (namespace, etcd_cluster) petcd_cluster_desired_members
            and on () up{job="petcd-operator"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No operator reports on {{ $labels.namespace }}/{{ $labels.etcd_cluster }}"
          runbook_url: docs/kubernetes/monitoring.md#petcdclusterunmanaged
      - alert: PetcdOperatorFailing
        expr: |
          sum by (namespace, kind) (rate(petcd_operator_passes_total{result="failed"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The petcd operator in {{ $labels.namespace }} keeps failing on an {{ $labels.kind }}"
          runbook_url: docs/kubernetes/monitoring.md#petcdoperatorfailing
      - alert: PetcdOperatorWatchFailing
        expr: min by (namespace, kind) (petcd_operator_watch_working) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The petcd operator in {{ $labels.namespace }} cannot watch the kind {{ $labels.kind }}"
          runbook_url: docs/kubernetes/monitoring.md#petcdoperatorwatchfailing
