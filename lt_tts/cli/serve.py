"""`lt-tts serve`."""

import argparse
import asyncio
import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from lt_tts.cli.main import LEXICON_HELP, parser_for
from lt_tts.errors import UserError, abridged, import_extra, require_whole
from lt_tts.inference import Voice
from lt_tts.inference.loading import find_usable, from_checkpoint, load_vocoder
from lt_tts.serving.origins import parse_origin
from lt_tts.serving.service import Service
from lt_tts.text.lexicon import read_lexicon

_LOOPBACK = "127.0.0.1"

log = logging.getLogger(__name__)


def run(arguments: Sequence[str]) -> int:
    parser = parser_for("serve", models="+")
    add = parser.add_argument
    add("--host", default=_LOOPBACK, help="0.0.0.0 lets other machines in (%(default)s)")
    add("--port", type=int, default=8000, help="of the speech route (%(default)s)")
    add("--wyoming-port", type=int, help="also answer Home Assistant; it usually tries 10200")
    add("--wyoming-host", help=f"default: --host, or with a key {_LOOPBACK}; Wyoming has no keys")
    add("--api-key", metavar="KEY", help="for the speech route; default: $LT_TTS_API_KEY, or none")
    add(
        "--allow-origin",
        metavar="ORIGIN",
        action="append",
        default=[],
        help="a web page that may call the speech route, such as http://localhost:3000; repeatable",
    )
    add("--vocoder", metavar="MODEL", help="for the voices that give mels")
    add("--lexicon", metavar="FILE", help=LEXICON_HELP)
    add("--max-characters", type=int, default=4096, help="in one request (%(default)s)")
    add("--max-requests", type=int, default=16, help="being spoken or waiting (%(default)s)")
    options = parser.parse_intermixed_args(arguments)
    require_whole("--max-characters", options.max_characters)
    require_whole("--max-requests", options.max_requests)
    api_key = os.environ.get("LT_TTS_API_KEY") if options.api_key is None else options.api_key
    if api_key == "":
        raise UserError("The API key is empty. If it comes from a variable, set that.")
    if "" in (options.host, options.wyoming_host):  # to a socket, it means every address
        raise UserError("The host is empty. If it comes from a variable, set that.")
    if options.wyoming_host is not None and options.wyoming_port is None:
        raise UserError("--wyoming-host needs --wyoming-port, such as --wyoming-port 10200.")
    origins = [parse_origin(origin) for origin in options.allow_origin]
    server = import_extra("lt_tts.serving.server", "serve", "Serving")

    with ExitStack() as stack:
        http = stack.enter_context(server.listen(options.host, options.port, "--host or --port"))
        wyoming = None
        if options.wyoming_port is not None:
            host = options.wyoming_host or (_LOOPBACK if api_key else options.host)
            flags = "--wyoming-host or --wyoming-port"
            wyoming = stack.enter_context(server.listen(host, options.wyoming_port, flags))
        service = Service(_voices(options), options.max_characters, options.max_requests)
        log.info("Voices: %s.", abridged(service.speakers, 20))
        log.info(
            "The limits are %d characters in a request, and %d requests at once.",
            *(options.max_characters, options.max_requests),
        )
        asyncio.run(server.serve(service, http, wyoming, api_key, origins))
    return 0


def _voices(options: argparse.Namespace) -> dict[str, Voice]:
    settings, voices = (options.device, options.trust), {}
    vocoder = None if options.vocoder is None else load_vocoder(options.vocoder, *settings)
    lexicon = {} if options.lexicon is None else read_lexicon(options.lexicon)
    for model in options.models:
        found = find_usable(model, "voice")
        if (name := _name_of(model, found.path)) in voices:
            raise UserError(f"Two voices would be called {name}. Rename one's folder.")
        gives_mels = "id_map" not in found.info.text
        voices[name] = voice = from_checkpoint(found, *settings, vocoder if gives_mels else None)
        voice._frontend = voice._frontend.with_lexicon(lexicon)
    return voices


def _name_of(model: str, opened: Path) -> str:
    """Its folder's. A file that is in no run folder gives its own."""
    if not os.path.exists(os.path.expanduser(model)):  # noqa: PTH110, PTH111
        return model.partition("@")[0].replace(":", "/").rpartition("/")[2]
    if (opened := opened.absolute()).is_dir():
        return opened.resolve().name
    return opened.parents[1].resolve().name if opened.parent.name == "checkpoints" else opened.stem
