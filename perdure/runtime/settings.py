"""Settings, read from `PERDURE_*` variables."""

from pathlib import Path
from typing import Literal

from platformdirs import user_cache_path
from pydantic import Field, FilePath, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from perdure.spec.errors import Fault
from perdure.spec.scalars import Duration

_NEEDS = {"webhook_url": "webhook_secret", "oidc_issuer": "oidc_audience", "temporal_tls_cert": "temporal_tls_key"}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PERDURE_", env_ignore_empty=True)

    api_key: SecretStr | None = None
    data_dir: Path = Path(".perdure")
    cache_dir: Path = Field(default_factory=lambda: user_cache_path("perdure"))
    database_url: SecretStr | None = None
    files_url: str | None = None
    temporal_address: str | None = None
    temporal_namespace: str = "default"
    temporal_ui_url: str | None = None
    temporal_api_key: SecretStr | None = None
    temporal_tls: bool = False
    temporal_tls_ca: FilePath | None = None
    temporal_tls_cert: FilePath | None = None
    temporal_tls_key: FilePath | None = None
    weaviate_url: str | None = None
    weaviate_grpc_url: str | None = None
    weaviate_api_key: SecretStr | None = None
    index: str | None = None
    sandbox: str | None = None
    public_url: str = ""
    device: str | None = None
    encryption_key: SecretStr | None = None
    encryption_cipher: Literal["aes-gcm", "sm4-gcm"] = "aes-gcm"
    oidc_issuer: str | None = Field(None, pattern=r"^(https://|http://(127\.0\.0\.1|localhost)[:/])")
    oidc_audience: str | None = None
    oidc_claim_prefix: str = "perdure_"
    webhook_url: str | None = None
    webhook_secret: SecretStr | None = None
    retention: Duration | None = None
    idle_timeout: Duration = 1800
    drain_timeout: Duration = 25
    max_history_events: int = Field(4096, ge=10)
    log_format: Literal["text", "json"] | None = None
    # If it is not set, only `perdure dev` on a terminal logs the text of an exception.
    log_error_text: bool | None = None

    @property
    def store_url(self) -> str:
        return (
            self.database_url.get_secret_value() if self.database_url else f"sqlite:///{self.data_dir / 'perdure.db'}"
        )

    @property
    def files_place(self) -> str | Path:
        return self.files_url or self.data_dir / "files"

    @property
    def encryption_secrets(self) -> list[str]:
        """The current one first."""
        return (
            [part.strip() for part in self.encryption_key.get_secret_value().split(",")] if self.encryption_key else []
        )

    @property
    def secrets(self) -> list[str]:
        return [value.get_secret_value() for _, value in self if isinstance(value, SecretStr)]

    def require_store(self) -> None:
        if self.database_url is None and not (self.data_dir / "perdure.db").exists():
            raise Fault(
                "bad_setting", f"There is no store in {self.data_dir}. Pass --data, or set PERDURE_DATABASE_URL."
            )


def read_settings(**overrides: object) -> Settings:
    try:
        settings = Settings(**overrides)  # type: ignore[arg-type]
    except ValidationError as error:
        causes = [f"PERDURE_{str(item['loc'][0]).upper()}: {item['msg']}" for item in error.errors()]
        raise Fault("bad_setting", "; ".join(causes)) from None
    for name, needed in _NEEDS.items():
        if getattr(settings, name) and not getattr(settings, needed):
            raise Fault("bad_setting", f"PERDURE_{name.upper()} needs PERDURE_{needed.upper()}.")
    if any(len(secret) < 16 for secret in settings.encryption_secrets):
        raise Fault("bad_setting", "PERDURE_ENCRYPTION_KEY needs 16 characters or more. Try `openssl rand -hex 32`.")
    return settings
