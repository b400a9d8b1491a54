"""Serves EtcdTenants. It may import `cluster` to dial the members, and `tls` to issue certificates.

Two sorts of worker share the job. One for each EtcdCluster (`roster`) decides which tenants that
cluster serves, and alone changes its users, roles and quotas, so no two tenants race for a prefix.
One for each EtcdTenant (`reconcile`) writes its Secrets and its status from that decision.
"""
