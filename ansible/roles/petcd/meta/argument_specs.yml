---
argument_specs:
  main:
    short_description: Install petcd and run it under systemd, on one host or as a cluster
    options:
      petcd_package:
        type: str
        required: true
        description: A petcd wheel or source folder on the controller, relative to the playbook.
      petcd_constraints:
        type: str
        description: The lock of its dependencies on the controller, requirements/runtime.txt.
      petcd_python:
        type: str
        description: The host's Python, 3.11 to 3.14, with its venv module.
      petcd_group:
        type: str
        description: The inventory group whose hosts are the cluster.
      petcd_controller_dir:
        type: str
        description: The cluster's own folder on the controller, for its CA and certificates.
      petcd_name:
        type: str
        description: The member's name.
      petcd_address:
        type: str
        description: The IP address or DNS name at which peers and clients reach the member.
      petcd_listen_address:
        type: str
        description: The IP address to listen on. Empty is petcd_address, or all if that is a name.
      petcd_client_port:
        type: int
        description: The port for clients.
      petcd_peer_port:
        type: int
        description: The port for peers.
      petcd_options:
        type: dict
        description: Further options, by the names of etcd's flags.
      petcd_tls:
        type: bool
        description: Whether clients and peers use TLS, and must show a certificate.
      petcd_extra_sans:
        type: list
        elements: str
        description: Further names and addresses for the member's certificate.
      petcd_clients:
        type: list
        elements: str
        description: Users to make client certificates for, besides root.
      petcd_certificate_days:
        type: int
        description: How long a certificate lasts. A run in its last third renews it.
      petcd_standby_of:
        type: list
        elements: str
        description: The client URLs of the etcd or petcd that the cluster follows.
      petcd_standby_cacert:
        type: str
        description: A file on the controller, with the CA that signed the source's certificates.
      petcd_standby_cert:
        type: str
        description: A file on the controller, with the certificate that is shown to the source.
      petcd_standby_key:
        type: str
        description: A file on the controller, with the key of that certificate.
      petcd_standby_user:
        type: str
        description: A user of the source who has the role root.
      petcd_standby_password_file:
        type: str
        description: A file on the controller, whose first line is that user's password.
      petcd_service:
        type: str
        description: The name of the systemd unit, without its suffix.
      petcd_manage_service:
        type: bool
        description: Whether to enable, start and restart the unit, or only to write the files.
      petcd_health_timeout_s:
        type: int
        description: How long to wait for a member to be healthy.
      petcd_user:
        type: str
        description: The account that the member runs as. It is made if it is missing.
      petcd_install_dir:
        type: str
        description: Where the virtual environments go.
      petcd_config_dir:
        type: str
        description: Where the environment file and the member's certificates go.
      petcd_data_dir:
        type: str
        description: Where the member keeps its data.
      petcd_unit_dir:
        type: str
        description: Where the unit goes.
