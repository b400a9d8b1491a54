---
- name: Write the environment file
  ansible.builtin.template:
    src: petcd.env.j2
    dest: "{{ _petcd_env_file }}"
    mode: "0600"

- name: Write the unit
  ansible.builtin.template:
    src: petcd.service.j2
    dest: "{{ _petcd_unit_file }}"
    mode: "0644"
