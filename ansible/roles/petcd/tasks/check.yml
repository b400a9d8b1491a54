---
- name: Check that the play holds the whole cluster
  ansible.builtin.assert:
    that: _petcd_odd_hosts | length == 0
    quiet: true
    fail_msg: >-
      The play must run on all of the group {{ petcd_group }} at once, and on no other host,
      but they differ in {{ _petcd_odd_hosts | join(', ') }}. Drop --limit and serial: the role
      restarts one member at a time by itself. Remove a dead member from the cluster and the group.
  vars:
    _petcd_odd_hosts: "{{ groups[petcd_group] | default([]) | symmetric_difference(ansible_play_batch) | sort }}"

- name: Check the settings against the option table
  petcd_controller:
    step: settings
    package: "{{ petcd_package }}"
    constraints: "{{ petcd_constraints }}"
    controller_dir: "{{ petcd_controller_dir }}"
    name: "{{ petcd_name | string }}"
    address: "{{ petcd_address | string }}"
    listen_address: "{{ petcd_listen_address }}"
    client_port: "{{ petcd_client_port | int }}"
    peer_port: "{{ petcd_peer_port | int }}"
    options: "{{ petcd_options }}"
    group: "{{ petcd_group }}"
    tls: "{{ petcd_tls | bool }}"
    extra_sans: "{{ petcd_extra_sans }}"
    standby_of: "{{ petcd_standby_of }}"
    standby_cacert: "{{ petcd_standby_cacert }}"
    standby_cert: "{{ petcd_standby_cert }}"
    standby_key: "{{ petcd_standby_key }}"
    standby_user: "{{ petcd_standby_user | string }}"
    standby_password_file: "{{ petcd_standby_password_file }}"
    service: "{{ petcd_service }}"
    manage_service: "{{ petcd_manage_service | bool }}"
    user: "{{ petcd_user }}"
    install_dir: "{{ petcd_install_dir }}"
    config_dir: "{{ petcd_config_dir }}"
    data_dir: "{{ petcd_data_dir }}"
    unit_dir: "{{ petcd_unit_dir }}"
  register: _petcd_wanted

- name: Survey the host
  petcd_survey:
    config_dir: "{{ petcd_config_dir }}"
    data_dir: "{{ petcd_data_dir }}"
    install_dir: "{{ petcd_install_dir }}"
    unit_dir: "{{ petcd_unit_dir }}"
    private_dirs: "{{ _petcd_private_dirs }}"
    peer_url: "{{ _petcd_wanted.peer_url }}"
    user: "{{ petcd_user }}"
    python: "{{ petcd_python }}"
    digest: "{{ _petcd_wanted.release.digest }}"
    is_standby: "{{ _petcd_wanted.is_standby }}"
    needs_systemd: "{{ petcd_manage_service }}"
  register: _petcd_found

- name: Compare the inventory with the cluster
  petcd_controller:
    step: plan
    package: "{{ petcd_package }}"
    hosts: "{{ groups[petcd_group] }}"
    wanted: "{{ groups[petcd_group] | map('extract', hostvars, '_petcd_wanted') }}"
    found: "{{ groups[petcd_group] | map('extract', hostvars, '_petcd_found') }}"
  run_once: true # noqa: run-once[task] The check refuses the free strategy.
  register: _petcd_plan
