#!/usr/bin/env bash
# The first process of new mount, PID and cgroup namespaces: a systemd user instance that
# `systemctl` there takes for the system's. Whatever it or the role writes lands in SCRATCH.
set -euo pipefail
scratch=${1:?usage: systemd.sh SCRATCH}
cd "$scratch"
mkdir etc etc.work srv log
# The cgroup namespace shows only the cgroup that was made for this, and no controller.
umount --recursive --lazy /sys/fs/cgroup
mount -t cgroup2 none /sys/fs/cgroup
mount -t overlay -o lowerdir=/etc,upperdir=etc,workdir=etc.work none /etc
mount --bind srv /srv
mount --bind log /var/log
mount -t tmpfs -o mode=755 none /run
mkdir -p /run/systemd/system /srv/units /run/generators

printf '[Unit]\n' >/srv/units/multi-user.target
mkdir /srv/units/service.d
printf '[Unit]\nDefaultDependencies=no\n[Service]\nStandardOutput=append:/var/log/%%N.log\n' \
  >/srv/units/service.d/alone.conf

env -i PATH=/usr/bin:/bin HOME=/run/home XDG_RUNTIME_DIR=/run \
  SYSTEMD_UNIT_PATH=/srv/units:/run/home/.config/systemd/user \
  SYSTEMD_GENERATOR_PATH=/run/generators SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/run/generators \
  /lib/systemd/systemd --user --unit=multi-user.target --log-target=console &
wait
