"""From a model's name to an endpoint: where requests go, in which protocol, with which key."""

from urllib.parse import urlsplit

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.models.keys import (
    ANY_PROVIDER,
    KEY_FLAG,
    Given,
    Keys,
    first_key,
    no_key,
    owner_of,
    without_foreign,
)
from pawl.models.protocol import Endpoint
from pawl.models.providers import (
    BY_PREFIX,
    CUSTOM,
    LITELLM_CLOUDS,
    LITELLM_HOSTS,
    OPENAI,
    PROVIDERS,
    PROXY,
    Provider,
    Wire,
    split_name,
)
from pawl.settings.sections.core import Llm


def default_url(name: str, provider: Provider) -> str:
    if provider.url:
        return provider.url
    if provider is PROXY:
        evidence = f"{name} needs the proxy's address in llm.api_base or {PROXY.url_variables[0]}"
        raise Fault(catalog.CONFIG_INVALID, evidence)

    from difflib import get_close_matches

    prefix, slash, model = name.partition("/")
    if slash and (close := get_close_matches(prefix.lower(), BY_PREFIX, n=1, cutoff=0.7)):
        hint = f"Did you mean {close[0]}/{model}?"
    else:
        hint = f"Start it with one of {', '.join(BY_PREFIX)} and a slash, or pass --api-base."
    raise Fault(catalog.MODEL_NOT_FOUND, f"Invalid model {name!r}: unknown provider. {hint}")


def checked_url(base: Given) -> str:
    url = base.value.strip()
    if base.source == "OLLAMA_HOST" and "://" not in url:
        url = _ollama_url(url)
    # The address is not quoted here, since these parts are where secrets are put.
    if any(mark in url for mark in "@?#"):
        evidence = f"{base.source} cannot hold a user, password or query; pass a key as {KEY_FLAG}"
        raise Fault(catalog.CONFIG_INVALID, evidence)
    evidence = f"{base.source}: {url!r} is not an address like http://localhost:8000/v1"
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError as error:
        raise Fault(catalog.CONFIG_INVALID, f"{evidence} ({error})") from error
    if not usable or " " in url or not url.isprintable():
        raise Fault(catalog.CONFIG_INVALID, evidence)
    return url.rstrip("/")


def _ollama_url(host: str) -> str:
    """Ollama's own variable may leave out the scheme, and the host or the port."""
    address, slash, path = host.partition("/")
    if address.startswith(":"):
        address = f"127.0.0.1{address}"
    port = "" if ":" in address.rpartition("]")[2] else ":11434"
    return f"http://{address}{port}{slash}{path}"


def is_official(url: str, provider: Provider) -> bool:
    return not provider.local and _origin(url) == _origin(provider.url or "")


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or 443


def base_url(url: str, wire: Wire, provider: Provider, official: bool) -> str:
    """People paste a host, a base or a whole endpoint; each wire appends its own path."""
    if wire == "messages":
        return url.removesuffix("/v1/messages").removesuffix("/v1")
    url = url.removesuffix("/chat/completions").removesuffix("/responses")
    if provider.url and (official or provider.local) and not urlsplit(url).path:
        return url + urlsplit(provider.url).path
    return url


def default_model(llm: Llm, keys: Keys) -> str:
    """A current model of the provider whose key is present."""
    usual = [provider.key_variables[0] for provider in PROVIDERS if provider.default_model]
    found = keys.chosen(llm) + keys.named(*usual, ANY_PROVIDER)
    for key in found:
        # Older OpenAI keys have no mark but this, which others have copied.
        provider = owner_of(key) or (OPENAI if key.value.startswith("sk-") else CUSTOM)
        if provider.default_model:
            return f"{provider.name}/{provider.default_model}"
        if key.source == KEY_FLAG:
            break
    found += keys.named(*(variable for each in PROVIDERS for variable in each.key_variables))
    if llm.api_base or found:
        source = "llm.api_base" if llm.api_base else found[0].source
        evidence = f"{source} does not tell which model to use: pass --model PROVIDER/NAME"
        raise Fault(catalog.CONFIG_INVALID, evidence)
    raise Fault(catalog.NO_KEY, "No model is set, and no API key to choose one by.")


def resolve(name: str, llm: Llm, keys: Keys, *, primary: bool = True) -> Endpoint:
    """Where `name` is served. `primary` is false for a run's second model, such as a fallback."""
    provider, model = split_name(name)
    if not model:
        raise Fault(catalog.MODEL_NOT_FOUND, f"Invalid model {name!r}: no name follows the slash")
    if llm.mode == "proxy":
        return _through_proxy(name, provider, llm, keys)

    main = provider if primary else split_name(llm.model or default_model(llm, keys))[0]
    settings_apply = provider is main
    api_base = [Given("llm.api_base", llm.api_base)] if llm.api_base else []
    own_host = main.local or any(is_official(checked_url(base), main) for base in api_base)
    if own_host and not settings_apply:
        api_base = []  # The main model's own host is no gateway to other providers.
    own_base = keys.named(*provider.url_variables)
    base = next(iter(api_base + own_base if settings_apply else own_base + api_base), None)
    url = checked_url(base) if base else default_url(name, provider)
    official = is_official(url, provider)

    wire: Wire = "chat" if provider is OPENAI and not official else provider.wire
    if settings_apply and llm.wire != "auto":
        wire = llm.wire
    if provider is OPENAI and model.startswith("responses/"):
        wire, model = "responses", model.removeprefix("responses/")

    own, chosen = keys.named(*provider.key_variables), keys.chosen(llm)
    spare = [] if provider.local and base not in api_base else keys.named(ANY_PROVIDER)
    if settings_apply:
        found = chosen + own + spare
    else:
        found = own + (chosen + spare if base in api_base or provider is PROXY else [])
    if official or not base:
        found = without_foreign(found, provider)
    if official and not found:
        raise no_key(name, provider)
    return Endpoint(
        name=name,
        model=model,
        wire=wire,
        base_url=base_url(url, wire, provider, official),
        key=first_key(found),
        provider=provider.name,
        official=official,
    )


def needs_litellm(name: str, llm: Llm) -> bool:
    prefix, slash, _ = name.partition("/")
    if not slash or llm.mode == "proxy" or (llm.api_base and llm.wire != "auto"):
        return False
    return prefix in LITELLM_CLOUDS or (prefix in LITELLM_HOSTS and not llm.api_base)


def litellm_access(name: str, llm: Llm, keys: Keys) -> tuple[str | None, str | None]:
    """The address and key, if they were meant for this provider. Otherwise litellm finds them."""
    if name.partition("/")[0] != (llm.model or "").partition("/")[0]:
        return None, None
    base = llm.api_base and checked_url(Given("llm.api_base", llm.api_base))
    return base, first_key(keys.chosen(llm))


def _through_proxy(name: str, provider: Provider, llm: Llm, keys: Keys) -> Endpoint:
    if not llm.api_base:
        raise Fault(catalog.CONFIG_INVALID, "llm.mode is proxy: set llm.api_base to its address")
    wire: Wire = "chat" if llm.wire == "auto" else llm.wire
    url = checked_url(Given("llm.api_base", llm.api_base))
    usual = keys.named(*PROXY.key_variables, ANY_PROVIDER, *provider.key_variables)
    return Endpoint(
        name=name,
        model=name,
        wire=wire,
        base_url=base_url(url, wire, PROXY, official=False),
        key=first_key(keys.chosen(llm) + usual),
        provider=PROXY.name,
        official=False,
    )
