"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

if TYPE_CHECKING:
    from perdure.cli.remote import Remote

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

    def connect(self) -> "Remote":
        from perdure.cli.remote import Remote

        return Remote(self.url, self.key, self.data)


LOCAL = Server()
