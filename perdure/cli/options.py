"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from perdure.spec.errors import Fault

if TYPE_CHECKING:
    from perdure.client import Client

Data = Annotated[Path, Parameter(env_var="PERDURE_DATA_DIR")]
DATA = Path(".perdure")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Server:
    """A running app.

    Args:
        url: The API's address. With none, that of the `perdure dev` which uses --data.
        key: An API key. With none, the one that `perdure dev` made.
        data: The data folder of a `perdure dev`.
    """

    url: Annotated[str | None, Parameter(env_var="PERDURE_URL")] = None
    key: Annotated[str | None, Parameter(env_var="PERDURE_API_KEY")] = None
    data: Data = DATA

    def connect(self) -> "Client":
        from perdure.client import Client

        if (key := self.key or self._kept("admin.key")) is None:
            raise Fault("no_key", "No API key. Pass --key, or run this in the folder where `perdure dev` runs.")
        return Client(self.url or self._kept("api.url") or "http://127.0.0.1:8000", key)

    def _kept(self, name: str) -> str | None:
        return (self.data / name).read_text().strip() if (self.data / name).is_file() else None


LOCAL = Server()
