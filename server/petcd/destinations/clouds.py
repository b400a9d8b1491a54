"""Builds obstore's store for each cloud, with the one credential that the user chose.

Left alone, obstore reads every variable of its cloud and gcloud's file, and with no credential it
asks the machine's metadata address. It settles on one source as a store is built, and never falls
back to another. So each function here names that source or refuses, and builds the store with the
environment hidden.
"""

import configparser
import ipaddress
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from obstore.store import AzureStore, GCSStore, S3Store

from petcd.destinations.protocol import DestinationError
from petcd.destinations.urls import BucketUrl
from petcd.destinations.variables import Variables, checked_endpoint, read_text

Store = S3Store | GCSStore | AzureStore
_Config = dict[str, Any]

# HOME leads to gcloud's file.
_AMBIENT = re.compile(r"(AWS|AZURE|GOOGLE|IDENTITY|MSI)_.*|SERVICE_ACCOUNT|HOME")


def build(url: BucketUrl, variables: Variables, timeout_s: float) -> Store:
    kind, configure = _CLOUDS[url.scheme]
    config = configure(url, variables)
    endpoint = config.get("endpoint") or config.get("base_url") or ""
    client = {
        "allow_http": endpoint.startswith("http://"),
        "connect_timeout": timedelta(seconds=min(timeout_s, 10)),
        "read_timeout": timedelta(seconds=timeout_s),
        # This bounds a whole download, however well it is going.
        "timeout": timedelta(days=1),
    }
    if path := ca_file(url, variables):
        client["root_certificate"] = read_text(Path(path), path)
    retry = {
        "max_retries": 3,
        "retry_timeout": timedelta(seconds=timeout_s / 2),
        "backoff": {
            "init_backoff": timedelta(seconds=timeout_s / 300),
            "max_backoff": timedelta(seconds=timeout_s / 15),
            "base": 3,
        },
    }
    given = {key: value for key, value in config.items() if value is not None}
    with _ambient_settings_hidden():
        store: Store = kind(url.bucket, config=given, client_options=client, retry_config=retry)
    return store


def ca_file(url: BucketUrl, variables: Variables) -> str | None:
    standard = variables.get("AWS_CA_BUNDLE") if url.scheme == "s3" else None
    return url.settings.get("ca-file") or standard


@contextmanager
def _ambient_settings_hidden() -> Iterator[None]:
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if _AMBIENT.fullmatch(name)}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _s3(url: BucketUrl, variables: Variables) -> _Config:
    settings = url.settings
    endpoint = variables.endpoint("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
    # Amazon's certificate does not cover a bucket with a dot in its name.
    virtual = settings.get("addressing", "path" if endpoint else "virtual") == "virtual"
    virtual = virtual and "." not in url.bucket and not (endpoint and _is_address(endpoint))
    if endpoint and virtual:
        endpoint = endpoint.replace("://", f"://{url.bucket}.", 1)
    region = settings.get("region") or variables.get("AWS_REGION")
    region = region or variables.get("AWS_DEFAULT_REGION") or "us-east-1"
    if not endpoint and region.startswith("cn-"):
        endpoint = f"https://{url.bucket + '.' if virtual else ''}s3.{region}.amazonaws.com.cn"
    return (_aws_role(variables) if url.workload_identity else _aws_key(variables)) | {
        "endpoint": endpoint,
        "region": region,
        "virtual_hosted_style_request": virtual,
        # A bucket with Object Lock refuses an upload that has no checksum.
        "checksum_algorithm": None if settings.get("checksum") == "none" else "sha256",
        "disable_bulk_delete": True,
        "server_side_encryption": settings.get("sse"),
        "sse_kms_key_id": settings.get("kms-key-id"),
    }


def _is_address(endpoint: str) -> bool:
    try:
        ipaddress.ip_address(urlsplit(endpoint).hostname or "")
    except ValueError:
        return False
    return True


def _aws_key(variables: Variables) -> _Config:
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    key_id, secret, token = map(variables.secret, names)
    if not key_id and not secret and (profile := _aws_profile(variables)):
        key_id, secret, token = (variables.hide(profile.get(it.lower(), "")) for it in names)
    if not key_id or not secret:
        raise variables.lacks(
            " and ".join(name for name, it in zip(names, (key_id, secret), strict=False) if not it)
        )
    return {"access_key_id": key_id, "secret_access_key": secret, "session_token": token or None}


def _aws_profile(variables: Variables) -> dict[str, str] | None:
    content = variables.document("AWS_SHARED_CREDENTIALS_FILE", "credentials")
    if content is None:
        return None
    profiles, name = configparser.RawConfigParser(), variables.get("AWS_PROFILE") or "default"
    try:
        profiles.read_string(content)
    except configparser.Error:
        raise DestinationError("the file of AWS credentials is not in the INI format") from None
    if not profiles.has_section(name):
        raise DestinationError(f"the file of AWS credentials has no profile [{name}]")
    if not all(value.isprintable() for value in profiles[name].values()):
        raise DestinationError(f"a value in the AWS profile [{name}] is not one line of text")
    return dict(profiles[name])


def _aws_role(variables: Variables) -> _Config:
    """IRSA or EKS Pod Identity. The role of the machine is not the workload's, and is not tried."""
    web_identity = {
        "role_arn": variables.get("AWS_ROLE_ARN"),
        "web_identity_token_file": variables.get("AWS_WEB_IDENTITY_TOKEN_FILE"),
    }
    if all(web_identity.values()):
        return web_identity | {"aws_endpoint_url_sts": variables.get("AWS_ENDPOINT_URL_STS")}
    pod_identity = {
        key: variables.get(f"AWS_{key.upper()}")
        for key in ("container_credentials_full_uri", "container_authorization_token_file")
    }
    if all(pod_identity.values()):
        return pod_identity
    raise variables.lacks(
        "AWS_ROLE_ARN and AWS_WEB_IDENTITY_TOKEN_FILE, or AWS_CONTAINER_CREDENTIALS_FULL_URI and "
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE, which EKS sets for a service account with a role"
    )


def _gcs(url: BucketUrl, variables: Variables) -> _Config:
    config: _Config = {"base_url": variables.endpoint()}
    if url.workload_identity:
        # On GKE, the metadata server is what gives a pod its identity.
        return config
    content = variables.document("GOOGLE_APPLICATION_CREDENTIALS", "credentials.json")
    if content is None:
        in_folder = "credentials-dir" in url.settings
        raise variables.lacks("credentials.json" if in_folder else "GOOGLE_APPLICATION_CREDENTIALS")
    try:
        key = json.loads(content)
    except ValueError:
        key = None
    fields = ("private_key", "private_key_id", "client_email")
    if not isinstance(key, dict) or not all(isinstance(key.get(it), str) for it in fields):
        raise DestinationError(f"the credentials for {url} are not a service account's JSON key")
    variables.hide(key["private_key"])
    return config | {"service_account_key": json.dumps({it: key[it] for it in fields})}


def _azure(url: BucketUrl, variables: Variables) -> _Config:
    parts = {} if url.workload_identity else _connection_string(variables)
    account = url.settings.get("account") or parts.get("accountname")
    account = account or variables.get("AZURE_STORAGE_ACCOUNT")
    if not account or not re.fullmatch(r"[a-z0-9]{3,24}", account):
        raise DestinationError(
            f"{url} needs its storage account, of 3 to 24 small letters and digits: "
            "add ?account=NAME to the URL, or set AZURE_STORAGE_ACCOUNT"
        )
    suffix = parts.get("endpointsuffix", "core.windows.net")
    endpoint = variables.endpoint() or parts.get("blobendpoint", f"https://{account}.blob.{suffix}")
    config: _Config = {"account_name": account, "endpoint": checked_endpoint(endpoint)}
    if url.workload_identity:
        return config | _entra_application(variables)
    if key := parts.get("accountkey") or variables.get("AZURE_STORAGE_KEY"):
        return config | {"account_key": variables.hide(key)}
    if sas := parts.get("sharedaccesssignature") or variables.get("AZURE_STORAGE_SAS_TOKEN"):
        signature = dict(parse_qsl(sas.lstrip("?").replace("+", "%2B"))).get("sig", "")
        for form in (sas, signature, quote(signature, safe="")):
            variables.hide(form)
        return config | {"sas_key": sas}
    raise variables.lacks(
        "AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN or AZURE_STORAGE_CONNECTION_STRING"
    )


def _connection_string(variables: Variables) -> dict[str, str]:
    content = variables.secret("AZURE_STORAGE_CONNECTION_STRING") or ""
    pairs = (part.partition("=") for part in content.split(";"))
    return {name.strip().lower(): value.strip() for name, _, value in pairs if value}


def _entra_application(variables: Variables) -> _Config:
    config = {
        key: variables.get(f"AZURE_{key.upper()}")
        for key in ("client_id", "tenant_id", "federated_token_file")
    }
    if not all(config.values()):
        raise variables.lacks(
            "AZURE_CLIENT_ID, AZURE_TENANT_ID and AZURE_FEDERATED_TOKEN_FILE, which AKS sets for "
            "a service account with a client ID"
        )
    authority = variables.get("AZURE_AUTHORITY_HOST")
    return config | {"authority_host": authority and authority.rstrip("/")}


_CLOUDS: dict[str, Any] = {
    "s3": (S3Store, _s3),
    "gs": (GCSStore, _gcs),
    "az": (AzureStore, _azure),
}
