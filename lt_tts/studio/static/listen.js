// The Listen screen: speaking with a clone and its base, and exporting it.

import { isActive, refreshState, request, state, url } from "./api.js";
import { attempt, byId, create, setText, showMessage } from "./dom.js";
import { JobPanel } from "./job.js";

const errorNotice = byId("listen-error");
const exportPanel = new JobPanel(byId("export-job"), "export");

let recipe = null;
let shownRecipes = "";
let comparisonCount = 0;
let isBusy = false;

/** Make the clone `newRecipe` the one that speaks. */
export function chooseVoice(newRecipe) {
  if (newRecipe === recipe) return;
  recipe = newRecipe;
  for (const name of ["clone", "base", "recording"]) showAudio(name, null, "Press Speak to hear it.");
  byId("commands").replaceChildren(...currentClone().commands.map(createCommand));
  render(state);
}

export function render({ clones, jobs, limits }) {
  const voices = clones.filter((clone) => clone.version !== null);
  byId("listen-empty").hidden = voices.length > 0;
  byId("listen-content").hidden = voices.length === 0;
  if (!voices.length) return;
  if (!voices.some((voice) => voice.recipe === recipe)) {
    chooseVoice(voices[0].recipe);
    return;
  }

  const clone = currentClone();
  renderChoice(voices);
  byId("speak-text").maxLength = limits.text_length;
  let note = null;
  if (clone.has_unfinished_retraining) note = "This is the voice from before the retraining.";
  else if (!clone.is_finished) note = "This voice has not finished training.";
  showMessage(byId("voice-note"), note);

  const job = jobs.export?.recipe === recipe && jobs.export.state !== "finished" ? jobs.export : null;
  exportPanel.render(job, { title: "Exporting", stopped: "The export was stopped." });
  const isExported = clone.export_bytes !== null;
  byId("export").hidden = isExported;
  byId("export").disabled = isActive(jobs.export);
  byId("download").hidden = !isExported;
  byId("download").href = url(`voices/${recipe}/export`);
  const megabytes = Math.ceil(clone.export_bytes / 1e6);
  setText(byId("download"), `Download ${state.export_name}.zip (${megabytes} MB)`);
}

function currentClone() {
  return state.clones.find((clone) => clone.recipe === recipe);
}

function renderChoice(voices) {
  const choice = byId("voice-choice");
  const recipes = voices.map((voice) => voice.recipe).join();
  if (recipes !== shownRecipes) {
    shownRecipes = recipes;
    const labels = voices.map((voice) => {
      const input = create("input", { type: "radio", name: "voice", value: voice.recipe });
      return create("label", {}, input, voice.title);
    });
    choice.replaceChildren(choice.querySelector("legend"), ...labels);
  }
  for (const input of choice.querySelectorAll("input")) input.checked = input.value === recipe;
}

function createCommand({ title, code }) {
  const copy = create("button", { ariaLabel: `Copy: ${title}` }, "Copy");
  copy.onclick = () =>
    attempt(errorNotice, async () => {
      await navigator.clipboard.writeText(code);
      setText(copy, "Copied");
      setTimeout(() => setText(copy, "Copy"), 1500);
    });
  const command = create("div", { className: "command" }, create("pre", {}, code), copy);
  return create("div", {}, create("h3", {}, title), command);
}

/** Give one of the three players a source, or hide it if `source` is null. */
function showAudio(name, source, caption) {
  const audio = byId(`${name}-audio`);
  audio.pause();
  URL.revokeObjectURL(audio.src);
  audio.hidden = !source;
  if (source) audio.src = source;
  setText(byId(`${name}-caption`), caption);
}

async function synthesize(text, useBase) {
  const body = { text, use_base: useBase };
  return URL.createObjectURL(await request("POST", `voices/${recipe}/speech`, { body }));
}

async function compare(usesRecordedText) {
  setText(byId("speak-status"), "Loading the voice…");
  const voice = await request("POST", `voices/${recipe}/load`);
  const { recordings } = voice;
  if (usesRecordedText && recordings.length) {
    byId("speak-text").value = recordings[comparisonCount++ % recordings.length].text;
  }
  const text = byId("speak-text").value;

  const match = recordings.find((recording) => recording.text === text);
  const recording = match ?? recordings[0];
  let caption = "The corpus has no recording.";
  if (match && voice.are_unseen) caption = "The same sentence. The clone was not trained on it.";
  else if (match) caption = "The same sentence, which the clone was trained on.";
  else if (recording) caption = `Another sentence: ${recording.text}`;
  showAudio("recording", recording && url("clip/audio", { id: recording.id }), caption);
  showAudio("clone", null, "Speaking…");
  showAudio("base", null, voice.has_base ? "Waiting for the clone…" : voice.base_note);

  setText(byId("speak-status"), "Speaking…");
  showAudio("clone", await synthesize(text, false), text);
  if (!byId("listen-screen").hidden) {
    // The browser may refuse to play by itself, and the player is there in any case.
    byId("clone-audio").play().catch(() => {});
  }
  if (voice.has_base) {
    showAudio("base", await synthesize(text, true), `${voice.base_note}, before it learned from you.`);
  }
}

async function speak(usesRecordedText) {
  if (isBusy) return;
  setBusy(true);
  const hasSucceeded = await attempt(errorNotice, () => compare(usesRecordedText));
  setBusy(false);
  if (hasSucceeded) return;
  for (const name of ["clone", "base"]) {
    if (byId(`${name}-audio`).hidden) showAudio(name, null, "Press Speak to hear it.");
  }
}

function setBusy(value) {
  isBusy = value;
  byId("speak").ariaDisabled = byId("use-recorded").ariaDisabled = value;
  byId("voice-choice").disabled = value;
  setText(byId("speak-status"), "");
}

byId("speak-form").onsubmit = (event) => {
  event.preventDefault();
  speak(false);
};
byId("speak-text").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("speak-form").requestSubmit();
};
byId("use-recorded").onclick = () => speak(true);
byId("voice-choice").onchange = (event) => chooseVoice(event.target.value);
byId("export").onclick = () =>
  attempt(errorNotice, async () => {
    await request("POST", "jobs/export", { body: { recipe } });
    await refreshState();
  });
for (const audio of document.querySelectorAll("#listen-screen audio")) {
  audio.onplay = () => {
    for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
  };
}
