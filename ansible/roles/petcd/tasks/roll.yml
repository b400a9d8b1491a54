---
# The files too wait for the member's turn, so that settings which fail reach one host only.
- name: Update {{ _petcd_turn }}
  when: inventory_hostname == _petcd_turn
  block:
    - name: Configure the member
      ansible.builtin.import_tasks: configure.yml
      vars:
        _petcd_bootstrap: "{{ _petcd_plan.settled }}"

    - name: Restart it if it runs with other settings, and wait until it is healthy
      petcd_member:
        member: "{{ _petcd_member }}"
        state: current
