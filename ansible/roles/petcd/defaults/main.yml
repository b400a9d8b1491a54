---
# meta/argument_specs.yml describes each.
petcd_constraints: "{{ role_path }}/../../../requirements/runtime.txt"
petcd_python: python3

petcd_group: petcd
petcd_controller_dir: "secrets/{{ petcd_group }}"
petcd_name: "{{ inventory_hostname }}"
petcd_address: "{{ ansible_host | default(inventory_hostname) }}"
petcd_listen_address: ""
petcd_client_port: 2379
petcd_peer_port: 2380
petcd_options: {}

petcd_tls: true
petcd_extra_sans: []
petcd_clients: []
petcd_certificate_days: 1095

petcd_standby_of: []
petcd_standby_cacert: ""
petcd_standby_cert: ""
petcd_standby_key: ""
petcd_standby_user: ""
petcd_standby_password_file: ""

petcd_service: petcd
petcd_manage_service: true
petcd_health_timeout_s: 120
petcd_user: petcd
petcd_install_dir: "/opt/{{ petcd_service }}"
petcd_config_dir: "/etc/{{ petcd_service }}"
petcd_data_dir: "/var/lib/{{ petcd_service }}"
petcd_unit_dir: /etc/systemd/system
