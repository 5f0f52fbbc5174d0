"""The `lt-tts serve` command, which serves voices over OpenAI's speech API and Wyoming."""

import argparse
import asyncio
import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from lt_tts.audio.leveling import DEFAULT_LOUDNESS, check_loudness
from lt_tts.cli.main import LEXICON_HELP, build_parser
from lt_tts.errors import UserError, format_list, import_extra, require_whole
from lt_tts.inference import Voice
from lt_tts.inference.loading import build_model, find_usable_model, load_vocoder
from lt_tts.runtime import release_freed_memory
from lt_tts.serving.discovery import plan_announcement
from lt_tts.serving.origins import parse_origin
from lt_tts.serving.service import Service
from lt_tts.text.lexicon import read_lexicon

_LOOPBACK = "127.0.0.1"

log = logging.getLogger(__name__)


def run(arguments: Sequence[str]) -> int:
    """Run the command until the process is stopped, and return its exit status."""
    options = _parse_arguments(arguments)
    # A thread that spins between layers would take its core from the next request.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    origins = [parse_origin(origin) for origin in options.allow_origin]
    server = import_extra("lt_tts.serving.server", "serve", "Serving")

    # The ports are opened first, so that a busy one is reported before the voices are loaded.
    with ExitStack() as stack:
        http_socket = stack.enter_context(
            server.listen(options.host, options.port, "--host or --port")
        )
        wyoming_socket = None
        announcement = None
        if options.wyoming_port is not None:
            host = options.wyoming_host or (_LOOPBACK if options.api_key else options.host)
            flags = "--wyoming-host or --wyoming-port"
            wyoming_socket = stack.enter_context(server.listen(host, options.wyoming_port, flags))
            if options.zeroconf is not None:
                address, port = wyoming_socket.getsockname()[:2]
                announcement = plan_announcement(address, port, options.zeroconf)
        voices = _load_voices(options)
        service = Service(voices, options.max_characters, options.max_requests, options.loudness)
        log.info("Voices: %s.", format_list(service.speakers, 20))
        log.info(
            "The limits are %d characters in a request, and %d requests at once.",
            options.max_characters,
            options.max_requests,
        )
        asyncio.run(
            server.serve(
                service, http_socket, wyoming_socket, options.api_key, origins, announcement
            )
        )
    return 0


def _parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    parser = build_parser("serve", models="+")
    parser.add_argument(
        "--host", default=_LOOPBACK, help="0.0.0.0 accepts other machines (default: %(default)s)"
    )
    parser.add_argument(
        "--port", type=int, default=8000, help="the speech API's port (default: %(default)s)"
    )
    parser.add_argument(
        "--wyoming-port", type=int, help="also serve Home Assistant, which usually tries 10200"
    )
    parser.add_argument(
        "--wyoming-host", help=f"default: --host, or {_LOOPBACK} with a key, as Wyoming has no keys"
    )
    parser.add_argument(
        "--zeroconf",
        metavar="NAME",
        nargs="?",
        const="",
        help="let Home Assistant discover Wyoming (default NAME: lt-tts-HOSTNAME-PORT)",
    )
    parser.add_argument(
        "--api-key",
        metavar="KEY",
        default=os.environ.get("LT_TTS_API_KEY"),
        help="the speech API's key (default: $LT_TTS_API_KEY, or none)",
    )
    parser.add_argument(
        "--allow-origin",
        metavar="ORIGIN",
        action="append",
        default=[],
        help="a web page that may call the speech API, such as http://localhost:3000; repeatable",
    )
    parser.add_argument(
        "--loudness",
        metavar="LUFS",
        type=float,
        default=DEFAULT_LOUDNESS,
        help="the level of the speech (default: %(default)s)",
    )
    parser.add_argument("--vocoder", metavar="MODEL", help="for the voices that predict mels")
    parser.add_argument("--lexicon", metavar="FILE", help=LEXICON_HELP)
    parser.add_argument(
        "--max-characters",
        type=int,
        default=4096,
        help="the longest text in one request (default: %(default)s)",
    )
    parser.add_argument(
        "--max-requests",
        type=int,
        default=16,
        help="the most requests that are being spoken or waiting (default: %(default)s)",
    )
    options = parser.parse_intermixed_args(arguments)

    check_loudness(options.loudness, "--loudness")
    require_whole("--max-characters", options.max_characters)
    require_whole("--max-requests", options.max_requests)
    if options.api_key == "":
        raise UserError("The API key is empty. If it comes from a variable, set that.")
    # A socket would take an empty host to mean every address.
    if "" in (options.host, options.wyoming_host):
        raise UserError("The host is empty. If it comes from a variable, set that.")
    for flag, value in [("--wyoming-host", options.wyoming_host), ("--zeroconf", options.zeroconf)]:
        if value is not None and options.wyoming_port is None:
            raise UserError(f"{flag} needs --wyoming-port, such as --wyoming-port 10200.")
    return options


def _load_voices(options: argparse.Namespace) -> dict[str, Voice]:
    vocoder = None
    if options.vocoder is not None:
        vocoder = load_vocoder(options.vocoder, options.device, options.trust)
    lexicon = {} if options.lexicon is None else read_lexicon(options.lexicon)
    voices: dict[str, Voice] = {}
    for model in options.models:
        model_file = find_usable_model(model, "voice")
        name = model_file.name or _voice_name(model, model_file.path)
        if name in voices:
            raise UserError(f"Two voices would be called {name}. Rename one's folder.")
        voice = build_model(model_file, options.device, options.trust)
        del model_file  # Its copy of the weights would stay in memory while the next model loads.
        if vocoder and not voice.gives_audio:
            voice.use_vocoder(vocoder)
        voice.add_lexicon(lexicon)
        for other in voices.values():
            voice.share_weights(other)
        voices[name] = voice
    release_freed_memory()
    return voices


def _voice_name(model: str, path: Path) -> str:
    """Name a voice after its published name, its folder or, outside a run folder, its file."""
    # Path's methods would raise an error for a name that is no valid path.
    is_local = os.path.exists(os.path.expanduser(model))  # noqa: PTH110, PTH111
    if not is_local:
        without_revision = model.partition("@")[0]
        return without_revision.replace(":", "/").rpartition("/")[2]
    path = path.absolute()
    if path.is_dir():
        return path.resolve().name
    if path.parent.name == "checkpoints":
        return path.parents[1].resolve().name
    return path.stem
