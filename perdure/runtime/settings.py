"""Settings, read from `PERDURE_*` variables."""

from pathlib import Path

from platformdirs import user_cache_path
from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from perdure.spec.errors import Fault
from perdure.spec.scalars import Duration


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PERDURE_", env_ignore_empty=True)

    api_key: SecretStr | None = None
    data_dir: Path = Path(".perdure")
    cache_dir: Path = Field(default_factory=lambda: user_cache_path("perdure"))
    database_url: SecretStr | None = None
    temporal_address: str | None = None
    temporal_namespace: str = "default"
    temporal_ui_url: str | None = None
    weaviate_url: str | None = None
    weaviate_grpc_url: str | None = None
    weaviate_api_key: SecretStr | None = None
    device: str | None = None
    encryption_key: SecretStr | None = None
    webhook_url: str | None = None
    webhook_secret: SecretStr | None = None
    idle_timeout: Duration = 1800
    max_history_events: int = Field(4096, ge=10)
    local_steps: bool = True


def read_settings(**overrides: object) -> Settings:
    try:
        settings = Settings(**overrides)  # type: ignore[arg-type]
    except ValidationError as error:
        causes = [f"PERDURE_{str(item['loc'][0]).upper()}: {item['msg']}" for item in error.errors()]
        raise Fault("bad_setting", "; ".join(causes)) from None
    if settings.webhook_url and not settings.webhook_secret:
        raise Fault("bad_setting", "PERDURE_WEBHOOK_URL needs PERDURE_WEBHOOK_SECRET, to sign what is sent.")
    if settings.encryption_key:
        # Better to refuse than to let someone believe that their histories are encrypted.
        raise Fault("bad_setting", "PERDURE_ENCRYPTION_KEY is set, but this release cannot encrypt payloads.")
    return settings
