---
petcd:
  hosts:
    db1.example.com:
      petcd_address: 192.0.2.11
    db2.example.com:
      petcd_address: 192.0.2.12
    db3.example.com:
      petcd_address: 192.0.2.13
  vars:
    # This clone. A wheel does as well: ../dist/petcd-VERSION-py3-none-any.whl
    petcd_package: ..
    petcd_options:
      auto-compaction-retention: 5h
      quota-backend-bytes: 5368709120
