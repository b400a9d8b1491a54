---
# First, since it refuses a CA other than the one that the members trust.
- name: Make or renew the certificates, on the controller
  petcd_controller:
    step: certificates
    package: "{{ petcd_package }}"
    controller_dir: "{{ _petcd_wanted.controller_dir }}"
    members: "{{ _petcd_plan.sans }}"
    trusted: "{{ _petcd_plan.trusted }}"
    clients: "{{ petcd_clients }}"
    days: "{{ petcd_certificate_days | int }}"
  run_once: true # noqa: run-once[task] The check refuses the free strategy.
  when: petcd_tls | bool
  register: _petcd_certificates

- name: Make the account
  ansible.builtin.user:
    name: "{{ petcd_user }}"
    system: true
    home: /nonexistent
    create_home: false
    shell: /usr/sbin/nologin
  when: not _petcd_found.has_user
  throttle: 1

# Else Ansible would give the account the parents of its directories too, and close them to others.
- name: Make the missing public directories
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    mode: "0755"
  loop: "{{ _petcd_found.missing_dirs }}"

- name: Make the private directories
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    owner: "{{ omit if ansible_check_mode and not _petcd_found.has_user else petcd_user }}"
    mode: "0700"
  loop: "{{ _petcd_private_dirs }}"

# Beside the one in use, whose member still imports modules as it needs them.
- name: Install the release
  when: not _petcd_found.installed
  block:
    - name: Make its directory
      ansible.builtin.file:
        path: "{{ _petcd_release_dir }}"
        state: directory
        mode: "0755"

    - name: Copy the package and the lock
      ansible.builtin.copy:
        src: "{{ item.value }}"
        dest: "{{ _petcd_release_dir }}/{{ item.key }}"
        mode: "0644"
      loop: "{{ _petcd_wanted.release.files | dict2items }}"
      loop_control:
        label: "{{ item.key }}"
      diff: false

    - name: Make its virtual environment
      ansible.builtin.script:
        cmd: >-
          install.sh {{ [_petcd_release_dir, petcd_python, _petcd_wanted.release.requirement]
          | map('quote') | join(' ') }}
        creates: "{{ _petcd_release_dir }}/installed"

- name: Point `current` at the release
  ansible.builtin.file:
    path: "{{ petcd_install_dir }}/current"
    src: "{{ _petcd_release_dir }}/venv"
    state: link
    follow: false
    force: true
  when: not _petcd_found.is_current
  throttle: 1

# A member takes them up at its next connection, with no restart.
- name: Copy the certificates
  ansible.builtin.copy:
    src: "{{ _petcd_wanted.controller_dir }}/{{ item.src }}"
    dest: "{{ petcd_config_dir }}/{{ item.dest }}"
    owner: "{{ item.owner | default(omit) }}"
    mode: "0600"
  loop:
    - {src: ca.crt, dest: ca.crt, owner: "{{ petcd_user }}"}
    - {src: "members/{{ petcd_name }}.key", dest: member.key, owner: "{{ petcd_user }}"}
    - {src: "members/{{ petcd_name }}.crt", dest: member.crt, owner: "{{ petcd_user }}"}
    - {src: clients/root.key, dest: root.key}
    - {src: clients/root.crt, dest: root.crt}
  loop_control:
    label: "{{ item.dest }}"
  diff: false
  when:
    - petcd_tls | bool
    - not (ansible_check_mode and _petcd_certificates is changed)

- name: Copy the files with which a standby reaches its source
  ansible.builtin.copy:
    src: "{{ item.value }}"
    dest: "{{ item.key }}"
    owner: "{{ omit if ansible_check_mode and not _petcd_found.has_user else petcd_user }}"
    mode: "0600"
  loop: "{{ _petcd_wanted.standby_files | dict2items }}"
  loop_control:
    label: "{{ item.key }}"
  diff: false
