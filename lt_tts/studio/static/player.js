// Playing clips, one at a time, with a waveform that shows the position.

import { url } from "./api.js";
import { create } from "./dom.js";

const audio = new Audio();
let activePlayer = null;

export function stopPlaying() {
  activePlayer?.classList.remove("playing");
  activePlayer = null;
  audio.pause();
  for (const element of document.querySelectorAll("audio")) element.pause();
}

/** Return an element that shows and plays a clip. `onError` receives a message. */
export function createPlayer(id, onError) {
  const button = create("button", { ariaLabel: `Play ${id}` });
  const image = create("img", { src: url("clip/waveform", { id }), alt: "", loading: "lazy" });
  const waveform = create("div", { className: "waveform" }, image);
  const player = create("div", { className: "player" }, button, waveform);

  async function play(fraction) {
    stopPlaying();
    activePlayer = player;
    player.classList.add("playing");
    audio.src = url("clip/audio", { id });
    audio.onloadedmetadata = () => (audio.currentTime = fraction * audio.duration);
    showPosition(player);
    try {
      await audio.play();
    } catch (error) {
      // Starting another clip interrupts this one, which is no error.
      if (error.name === "AbortError") return;
      stopPlaying();
      onError(`${id} cannot be played. Its file may be damaged or missing.`);
    }
  }

  button.onclick = () => (activePlayer === player ? stopPlaying() : play(0));
  waveform.onclick = (event) => play(event.offsetX / waveform.clientWidth);
  return player;
}

function showPosition(player) {
  if (activePlayer !== player) return;
  player.style.setProperty("--played", `${(100 * audio.currentTime) / audio.duration || 0}%`);
  requestAnimationFrame(() => showPosition(player));
}

audio.onended = stopPlaying;
