---
_petcd_env_file: "{{ petcd_config_dir }}/petcd.env"
_petcd_unit_file: "{{ petcd_unit_dir }}/{{ petcd_service }}.service"
_petcd_release_dir: "{{ petcd_install_dir }}/releases/{{ _petcd_found.release }}"
_petcd_private_dirs: "{{ [petcd_config_dir] + _petcd_wanted.writable }}"
_petcd_own_plan: "{{ _petcd_plan.hosts[inventory_hostname] }}"
_petcd_member:
  service: "{{ petcd_service }}"
  config_dir: "{{ petcd_config_dir }}"
  install_dir: "{{ petcd_install_dir }}"
  unit_file: "{{ _petcd_unit_file }}"
  timeout_s: "{{ petcd_health_timeout_s }}"
