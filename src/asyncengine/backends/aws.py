"""AWS clients whose settings and credentials come from a given environment, not from the process's.

botocore's default chains read `os.environ`, so they are put together here from its parts. It all blocks.
"""

import os
import re
import subprocess
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Final

from botocore import UNSIGNED, configprovider, credentials, utils
from botocore.config import Config
from botocore.session import Session

from asyncengine.backends.settings import Settings, invalid
from asyncengine.backends.urls import proxy_for
from asyncengine.errors import StateError

CONNECTIONS: Final = 10
_SECONDS: Final = {"h": 3600, "m": 60, "s": 1}
_PROFILE_SOURCES: Final = ("assume-role-with-web-identity", "sso", "shared-credentials-file", "config-file")


class Clients:
    """Made on first use, and shared by a backend's sessions and their threads."""

    def __init__(self, settings: Settings, env: Mapping[str, str]) -> None:
        self._settings, self._env = settings, env
        self._mutex = threading.Lock()
        self._clients: dict[str, Any] = {}
        self._session: Any = None

    def get(self, service: str) -> Any:
        with self._mutex:
            if self._session is None:
                self._session = self._sign_in()
            if service not in self._clients:
                self._clients[service] = self._create(self._session, service)
            return self._clients[service]

    def _sign_in(self) -> Any:
        session = self._new_session()
        create = partial(self._create, session)
        found = self._base_credentials(session, create)
        if found is None:
            raise StateError.of(
                "No AWS credentials",
                "The s3 backend found none in its settings, its environment, a profile or an attached role.",
            )
        if role := self._settings.get("assume_role"):
            fetcher = credentials.AssumeRoleCredentialFetcher(
                create, found, role["role_arn"], _role_options(role)
            )
            found = credentials.DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")
        session.register_component("credential_provider", _Chosen(found))
        self._check_account(create)
        return session

    def _new_session(self) -> Any:
        session = Session()
        chains = configprovider.ConfigChainFactory(session, environ=dict(self._env))
        for name, definition in configprovider.BOTOCORE_DEFAUT_SESSION_VARIABLES.items():
            in_profile, variables, default, convert = definition
            chain = chains.create_config_chain(name, variables, in_profile, default, convert)
            session.get_component("config_store").set_config_provider(name, chain)
        settings = self._settings
        files = {
            "config_file": [
                *settings.get("shared_config_files", ()),
                self._env.get("AWS_SHARED_CONFIG_FILE"),
            ],
            "credentials_file": [
                *settings.get("shared_credentials_files", ()),
                settings.get("shared_credentials_file"),
            ],
        }
        for name, given in files.items():
            path = next(filter(None, given), None) or session.get_config_variable(name)
            session.set_config_variable(name, self._from_home(path))
        for name in ("profile", "ec2_metadata_service_endpoint", "ec2_metadata_service_endpoint_mode"):
            if name in settings:
                session.set_config_variable(name, settings[name])
        session.set_config_variable("ignore_configured_endpoint_urls", True)
        return session

    def _from_home(self, path: str) -> str:
        return f"{self._env.get('HOME') or os.devnull}{path[1:]}" if path.startswith("~/") else path

    def _base_credentials(self, session: Any, create: Callable[..., Any]) -> Any:
        settings, env = self._settings, dict(self._env)
        if "access_key" in settings:
            return credentials.Credentials(
                settings["access_key"], settings["secret_key"], settings.get("token")
            )
        if "assume_role_with_web_identity" in settings:
            return self._web_identity(create, settings["assume_role_with_web_identity"])
        variables = credentials.EnvProvider(env)
        if "profile" not in settings:
            if found := variables.load():
                return found
            if env.get("AWS_WEB_IDENTITY_TOKEN_FILE"):
                return self._web_identity(create, {})
        attached = [credentials.ContainerProvider(env), *self._instance_role(session)]
        name = session.get_config_variable("profile") or "default"
        profiles = _Profiles(session, env, self._from_home("~/.aws/sso/cache"))
        role = credentials.AssumeRoleProvider(
            lambda: session.full_config,
            create,
            {},
            name,
            prompter=_no_prompt,
            credential_sourcer=credentials.CanonicalNameCredentialSourcer([variables, *attached]),
            profile_provider_builder=profiles,
        )
        return credentials.CredentialResolver([role, *profiles.providers(name), *attached]).load_credentials()

    def _instance_role(self, session: Any) -> list[Any]:
        disabled = self._env.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true"
        if disabled or self._settings.get("skip_metadata_api_check"):
            return []
        names = ("ec2_metadata_service_endpoint", "ec2_metadata_service_endpoint_mode")
        config = {name: session.get_config_variable(name) for name in names}
        fetcher = utils.InstanceMetadataFetcher(env=dict(self._env), config=config)
        return [credentials.InstanceMetadataProvider(fetcher)]

    def _web_identity(self, create: Callable[..., Any], given: Settings) -> Any:
        names = ("role_arn", "web_identity_token", "web_identity_token_file")
        role = {name: self._env.get(f"AWS_{name.upper()}") for name in names}
        role |= {"session_name": self._env.get("AWS_ROLE_SESSION_NAME")} | given
        token, token_file = role["web_identity_token"], role["web_identity_token_file"]
        if not role["role_arn"] or not (token or token_file):
            raise invalid('A web identity needs "role_arn", and a token or a file that holds one.')
        fetcher = credentials.AssumeRoleWithWebIdentityCredentialFetcher(
            create,
            lambda: token or Path(self._from_home(token_file or "")).read_text().strip(),
            role["role_arn"],
            _role_options(role),
        )
        return credentials.DeferredRefreshableCredentials(fetcher.fetch_credentials, "web-identity")

    def _check_account(self, create: Callable[..., Any]) -> None:
        allowed, forbidden = (self._settings.get(f"{kind}_account_ids") for kind in ("allowed", "forbidden"))
        if allowed or forbidden:
            account = create("sts").get_caller_identity()["Account"]
            if account in (forbidden or ()) or (allowed and account not in allowed):
                raise StateError.of(
                    "The AWS account is not allowed", f"The backend's settings rule out account {account}."
                )

    def _create(self, session: Any, service: str, config: Any = None, **keys: Any) -> Any:
        settings = self._settings
        region = settings.get("sts_region", settings["region"]) if service == "sts" else settings["region"]
        endpoint = settings["endpoints"].get(service)
        proxies = {
            name.upper(): settings[name]
            for name in ("http_proxy", "https_proxy", "no_proxy")
            if name in settings
        }
        proxy = proxy_for(endpoint or f"https://{service}.{region}.amazonaws.com", {**self._env, **proxies})
        by_path = settings.get("use_path_style") or settings.get("force_path_style")
        checksums = "when_required" if settings.get("skip_s3_checksum") else "when_supported"
        ours = Config(
            connect_timeout=15,
            max_pool_connections=CONNECTIONS,
            proxies={"http": proxy, "https": proxy} if proxy else {},
            retries={
                "mode": settings.get("retry_mode", "standard"),
                "max_attempts": settings.get("max_retries", 5),
            },
            s3={"addressing_style": "path" if by_path else "auto"},
            use_dualstack_endpoint=settings.get("use_dualstack_endpoint"),
            use_fips_endpoint=settings.get("use_fips_endpoint"),
            request_checksum_calculation=checksums,
            response_checksum_validation=checksums,
        )
        if config is not None and config.signature_version is UNSIGNED:
            ours = ours.merge(config)
        verify = False if settings.get("insecure") else settings.get("custom_ca_bundle", True)
        return session.create_client(
            service, region, endpoint_url=endpoint, verify=verify, config=ours, **keys
        )


class _Chosen:
    """Stands in for a session's chain of credential sources."""

    def __init__(self, found: Any) -> None:
        self._found = found

    def load_credentials(self) -> Any:
        return self._found


class _Profiles:
    """The sources of credentials that a profile can name."""

    def __init__(self, session: Any, env: Mapping[str, str], sso_cache: str) -> None:
        self._session, self._env = session, env
        self._builder = credentials.ProfileProviderBuilder(
            session, sso_token_cache=utils.JSONFileCache(sso_cache)
        )

    def providers(self, profile_name: str, disable_env_vars: bool = True) -> list[Any]:
        usual = self._builder.providers(profile_name, disable_env_vars=True)
        spawn = partial(subprocess.Popen, env=self._env)
        process = credentials.ProcessProvider(profile_name, lambda: self._session.full_config, spawn)
        return [*(each for each in usual if each.METHOD in _PROFILE_SOURCES), process]


def _no_prompt(prompt: str) -> str:
    raise invalid('A profile with "mfa_serial" is not supported.')


def _role_options(role: Settings) -> dict[str, Any]:
    options = {
        "RoleSessionName": role.get("session_name"),
        "ExternalId": role.get("external_id"),
        "Policy": role.get("policy"),
        "PolicyArns": [{"arn": arn} for arn in role.get("policy_arns", ())],
        "Tags": [{"Key": key, "Value": value} for key, value in role.get("tags", {}).items()],
        "TransitiveTagKeys": role.get("transitive_tag_keys"),
        "DurationSeconds": role.get("duration") and _seconds(role["duration"]),
    }
    return {name: value for name, value in options.items() if value}


def _seconds(duration: str) -> int:
    part = r"(\d+(?:\.\d+)?)([hms])"
    if not re.fullmatch(f"(?:{part})+", duration):
        raise invalid('"duration" must be a time such as "1h30m".')
    return int(sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(part, duration)))
