// The header, and switching between the four screens.

import { isActive, onConnection, onState, pollState } from "./api.js";
import "./dialogs.js";
import { byId, formatDuration, setText, showMessage } from "./dom.js";
import * as listen from "./listen.js";
import { stopPlaying } from "./player.js";
import * as record from "./record.js";
import * as review from "./review.js";
import * as train from "./train.js";

// A screen exports `render(state)`, and may export `enter()`, `leave()` and `handleKey(event)`.
const SCREENS = { record, review, train, listen };

let currentScreen = null;

function showScreen() {
  const requested = location.hash.slice(1);
  const name = Object.hasOwn(SCREENS, requested) ? requested : "record";
  currentScreen?.leave?.();
  stopPlaying();
  for (const other of Object.keys(SCREENS)) {
    byId(`${other}-screen`).hidden = other !== name;
    document.querySelector(`nav a[href="#${other}"]`).ariaCurrent = other === name ? "page" : null;
  }
  currentScreen = SCREENS[name];
  currentScreen.enter?.();
}

function renderHeader(state) {
  document.title = `${state.name} · lt-tts studio`;
  setText(byId("corpus-name"), state.name);
  setText(byId("amount"), formatDuration(state.corpus.seconds));
  const { problems } = state.corpus.counts;
  showMessage(byId("review-count"), problems ? String(problems) : null);
  byId("train-busy").hidden = !isActive(state.jobs.train);
}

onState((state) => {
  renderHeader(state);
  for (const screen of Object.values(SCREENS)) screen.render(state);
  if (!currentScreen) {
    addEventListener("hashchange", showScreen);
    showScreen();
  }
});
onConnection((message) => showMessage(byId("connection-error"), message));
addEventListener("keydown", (event) => currentScreen?.handleKey?.(event));
pollState();
