---
- name: Bring the cluster in line with the inventory
  any_errors_fatal: true
  block:
    - name: Check everything before anything changes
      ansible.builtin.import_tasks: check.yml

    - name: Install what a running member does not notice
      ansible.builtin.import_tasks: install.yml

    # In a cluster that is new or has no quorum, no member gets healthy alone.
    - name: Start the members that are down, together
      when: _petcd_own_plan.first == 'start'
      block:
        - name: Configure the member
          ansible.builtin.import_tasks: configure.yml
          vars:
            _petcd_bootstrap: "{{ _petcd_own_plan.bootstrap }}"

        - name: Start the member
          petcd_member:
            member: "{{ _petcd_member }}"
            state: started
          when: petcd_manage_service | bool

        - name: Wait until it is healthy
          petcd_member:
            member: "{{ _petcd_member }}"
            state: healthy
          when: petcd_manage_service | bool

    - name: Look after the running cluster
      when: petcd_manage_service | bool
      block:
        - name: Note on the controller that the cluster exists
          petcd_controller:
            step: note_founded
            package: "{{ petcd_package }}"
            controller_dir: "{{ _petcd_wanted.controller_dir }}"
          run_once: true # noqa: run-once[task] The check refuses the free strategy.

        - name: Add the new members, one at a time
          ansible.builtin.include_tasks: join.yml
          loop: "{{ _petcd_plan.joiners }}"
          loop_control:
            loop_var: _petcd_turn

        - name: Update the members, one at a time
          ansible.builtin.include_tasks: roll.yml
          loop: "{{ groups[petcd_group] }}"
          loop_control:
            loop_var: _petcd_turn

        - name: Remove the releases that no member runs now
          ansible.builtin.file:
            path: "{{ petcd_install_dir }}/releases/{{ item }}"
            state: absent
          loop: "{{ _petcd_found.other_releases }}"
          throttle: 1
