"""Connect to Temporal. This module can be imported without its SDK, which is an optional extra."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from pawl.failures import catalog
from pawl.failures.fault import Fault

if TYPE_CHECKING:
    from temporalio.client import Client


def require_sdk() -> None:
    """Raise a `Fault` if the Temporal SDK is not installed."""
    if not find_spec("temporalio"):
        evidence = "A fleet needs the Temporal SDK. Install pawl with its extra: pawl[fleet]"
        raise Fault(catalog.CONFIG_INVALID, evidence)


async def connect(address: str) -> "Client":
    """Return a client of the Temporal server at `address`.

    The namespace, TLS and the API key come from the SDK's own variables and profiles.
    """
    from temporalio.client import Client
    from temporalio.envconfig import ClientConfig

    try:
        options = ClientConfig.load_client_connect_config()
        options["target_host"] = address
        return await Client.connect(**options)
    except (RuntimeError, ValueError, OSError) as error:
        raise Fault(catalog.FLEET_UNAVAILABLE, f"Cannot connect to {address}: {error}") from error
