---
- name: Run petcd
  hosts: petcd
  become: true
  gather_facts: false
  roles:
    - petcd
