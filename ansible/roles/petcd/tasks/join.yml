---
- name: Add {{ _petcd_turn }}
  when: inventory_hostname == _petcd_turn
  block:
    - name: Configure the member
      ansible.builtin.import_tasks: configure.yml
      vars:
        _petcd_bootstrap: "{{ _petcd_own_plan.bootstrap }}"

    - name: Add it as a learner, start it and promote it
      petcd_member:
        member: "{{ _petcd_member }}"
        state: joined
        endpoints: "{{ _petcd_plan.endpoints }}"
