"""Opens the destination that a task names, and words its errors as the spec does."""

from urllib.parse import urlencode

from petcd.destinations import Destination, open_destination
from petcd_operator.backup.tasks import Place


def open_place(place: Place) -> Destination:
    """The root of the volume or bucket. Only workload identity looks at the pod's variables."""
    source, cloud = place.source, place.source.cloud
    if cloud is None:
        return open_destination(place.mount)
    settings = {"endpoint": cloud.endpoint, "ca-file": place.ca_file}
    if cloud.workload_identity:
        settings["workload-identity"] = "true"
    else:
        settings["credentials-dir"] = place.mount
    if source.azure:
        settings["account"] = source.azure.account
    if s3 := source.s3:
        settings |= {
            "region": s3.region,
            "addressing": "path" if s3.force_path_style else "virtual",
            "checksum": s3.upload_checksum and s3.upload_checksum.lower(),
            "sse": s3.server_side_encryption,
            "kms-key-id": s3.kms_key_id,
        }
    query = urlencode({name: value for name, value in settings.items() if value})
    return open_destination(f"{source.root}?{query}")


def in_users_words(message: str, place: Place) -> str:
    """Names the claim or Secret in place of the path at which the pod has it."""
    cloud = place.source.cloud
    if cloud is None:
        return message.replace(place.mount, place.source.root)
    if place.ca_file:
        message = message.replace(place.ca_file, f"ca.crt of Secret {cloud.ca_secret_name}")
    return message.replace(place.mount, f"Secret {cloud.credentials_secret_name}")
