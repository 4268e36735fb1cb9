"""The service directory, and the published JSON Schemas."""

from perdure.api.auth.permissions import Admin, Reader
from perdure.api.routing import router
from perdure.service import directory
from perdure.service.directory import SchemaName
from perdure.spec.data.replies import Page
from perdure.spec.data.replies.directory import ServiceView
from perdure.spec.values import Json

routes = router("directory")


@routes.get("/schemas")
async def get_schema(call: Reader, of: SchemaName = "app") -> Json:
    """The JSON Schema of app.yaml, of a message that is sent, or of one in a transcript."""
    return await directory.get_schema(call, of)


@routes.get("/services")
async def list_services(call: Admin) -> Page[ServiceView]:
    """Each is asked now, from the process that answers. Addresses are the operator's, and are not shown."""
    return await directory.list_services(call)
