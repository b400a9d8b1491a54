"""`petcd ctl`: the everyday commands of etcdctl, for where there is none. Internal."""
