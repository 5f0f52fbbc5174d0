// The Record screen: one sentence at a time, and the verdict on the latest take.

import { isActive, onConnection, refreshState, request, state } from "./api.js";
import { attempt, byId, create, formatCount, formatDuration, isShortcut } from "./dom.js";
import { setBadge, setText, showMessage } from "./dom.js";
import { JobPanel } from "./job.js";
import { listDevices, Microphone } from "./microphone.js";
import { createPlayer, stopPlaying } from "./player.js";

const METER_FLOOR_DECIBELS = -60;
const METER_FALL_DECIBELS_PER_SECOND = 50;
const CLIPPING_AMPLITUDE = 0.99;

const errorNotice = byId("record-error");
const recordButton = byId("record-button");
const preparePanel = new JobPanel(byId("prepare-job"), "prepare");

let sentences = [];
let position = 0;
let microphone = null;
let isOpen = false;
let resumesMicrophone = false;
// One of idle, recording and checking.
let phase = "idle";
let hasClipped = false;
let meterDecibels = METER_FLOOR_DECIBELS;
// The latest take: its `text`, its `wav` until it is saved, and its `id`, `problems` and `warnings`.
let take = null;
let hasWatchedPreparing = false;

export function enter() {
  isOpen = true;
  attempt(errorNotice, async () => {
    await loadScript();
    if (resumesMicrophone) await openMicrophone();
  });
}

export function leave() {
  isOpen = false;
  if (phase === "recording") cancelRecording();
  resumesMicrophone = microphone !== null;
  closeMicrophone();
  // The take may be changed on the Review screen.
  if (!take?.wav) showTake(null);
}

export function render({ corpus, checker, jobs }) {
  const clips = formatCount(corpus.counts.used, "clip");
  setText(byId("amount-text"), `${formatDuration(corpus.seconds)} in ${clips}`);
  Object.assign(byId("amount-bar"), { max: corpus.good_seconds, value: corpus.seconds });
  setText(byId("amount-advice"), corpus.advice);
  byId("go-train").hidden = corpus.seconds < corpus.usable_seconds;

  let checkerMessage = null;
  if (checker.loading) {
    const [task, fraction] = checker.loading;
    const percent = fraction ? ` (${Math.round(100 * fraction)}%)` : "";
    checkerMessage = `${task}${percent}. It checks that each sentence is read as written.`;
  } else if (checker.error) {
    checkerMessage = `Takes are saved, but their words cannot be checked. ${checker.error}`;
  }
  showMessage(byId("checker-notice"), checkerMessage);

  // The result of an upload that succeeded before this page was opened is not shown.
  const isOldSuccess = jobs.prepare?.state === "finished" && !hasWatchedPreparing;
  preparePanel.render(isOldSuccess ? null : jobs.prepare, {
    title: "Adding your recording",
    hint: "You can close this tab. The clips appear under Review when it is done.",
    stopped: "It was stopped.",
  });
  hasWatchedPreparing ||= isActive(jobs.prepare);
  byId("open-upload").disabled = isActive(jobs.prepare);
}

export function handleKey(event) {
  if (!microphone || !isShortcut(event)) return;
  // Space belongs to a control that the user has moved to with the keyboard.
  const isOnControl = event.target.matches("button, summary") && event.target !== recordButton;
  const action = {
    " ": isOnControl ? null : toggleRecording,
    escape: cancelRecording,
    arrowleft: () => moveTo(position - 1),
    arrowright: () => moveTo(position + 1),
    p: () => phase === "idle" && byId("take-player").querySelector("button")?.click(),
    r: retake,
    k: () => take?.id && take.problems.length && attempt(errorNotice, keepTake),
  }[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || event.key.startsWith("Arrow")) action();
}

/** Fetch the script, and stay at the current sentence or go to the one after the last recorded. */
export async function loadScript() {
  const currentText = sentences[position]?.text;
  const script = await request("GET", "script");
  sentences = script.sentences;
  byId("reset-script").hidden = !script.is_custom;
  position = sentences.findIndex((sentence) => sentence.text === currentText);
  if (position < 0) position = findUnrecorded(sentences.findLastIndex((item) => item.clip) + 1) ?? 0;
  renderPrompter();
}

/** Return the first sentence from `start` that has no clip, wrapping around, or else null. */
function findUnrecorded(start) {
  for (let offset = 0; offset < sentences.length; offset++) {
    const index = (start + offset) % sentences.length;
    if (!sentences[index].clip) return index;
  }
  return null;
}

function moveTo(index) {
  if (phase !== "idle" || !sentences[index]) return;
  position = index;
  const { text, clip } = sentences[index];
  if (!take?.wav) showTake(clip ? { text, id: clip, problems: [], warnings: [] } : null);
  renderPrompter();
}

async function openMicrophone() {
  closeMicrophone();
  const opened = await Microphone.open(localStorage.getItem("microphone"));
  // The user may have left the screen, or clicked twice, while the browser was asking.
  if (!isOpen || microphone) {
    opened.close();
    return;
  }
  microphone = opened;
  microphone.onLevel = showLevel;
  microphone.onDisconnect = () => {
    cancelRecording();
    closeMicrophone();
    showMessage(errorNotice, "The microphone was disconnected. Connect it, and turn it on again.");
  };
  const warning = "This browser keeps its voice processing on, which harms a clone. Try another.";
  showMessage(byId("microphone-warning"), microphone.isProcessed ? warning : null);
  renderPrompter();
  recordButton.focus();

  const { deviceId } = microphone.settings;
  const devices = await listDevices();
  byId("device").replaceChildren(...devices.map((item) => new Option(item.label, item.deviceId)));
  byId("device").value = deviceId;
  await request("POST", "checker");
}

function closeMicrophone() {
  microphone?.close();
  microphone = null;
  renderPrompter();
}

function showLevel(peak, seconds) {
  const fallen = meterDecibels - METER_FALL_DECIBELS_PER_SECOND * seconds;
  meterDecibels = Math.min(0, Math.max(20 * Math.log10(peak), fallen, METER_FLOOR_DECIBELS));
  byId("level-cover").style.width = `${(100 * meterDecibels) / METER_FLOOR_DECIBELS}%`;
  byId("level").ariaValueNow = Math.round(meterDecibels);
  if (phase !== "recording") return;
  if (peak >= CLIPPING_AMPLITUDE && !hasClipped) {
    hasClipped = true;
    renderPrompter();
  }
  if (microphone.seconds >= state.limits.take_seconds) toggleRecording();
}

async function toggleRecording() {
  if (phase === "checking" || !microphone || !sentences.length) return;
  recordButton.focus();
  if (phase === "idle") {
    stopPlaying();
    microphone.start();
    hasClipped = false;
    setPhase("recording");
    return;
  }
  const { text } = sentences[position];
  setPhase("checking");
  await saveTake({ text, wav: await microphone.stop() });
}

function cancelRecording() {
  if (phase !== "recording") return;
  microphone.cancel();
  setPhase("idle");
}

function retake() {
  if (phase !== "idle" || !take) return;
  const index = sentences.findIndex((sentence) => sentence.text === take.text);
  if (index >= 0) position = index;
  toggleRecording();
}

async function saveTake({ text, wav }) {
  setPhase("checking");
  try {
    showTake({ text, ...(await request("POST", "takes", { query: { text }, body: wav })) });
    if (!take.problems.length) advance();
  } catch (error) {
    showTake({ text, wav, problems: [error.message], warnings: [] });
  }
  setPhase("idle");
  await refreshState();
}

/** Mark the latest take's sentence as recorded, and go on to the next one that is not. */
function advance() {
  const index = sentences.findIndex((sentence) => sentence.text === take.text);
  if (index < 0) return;
  sentences[index].clip = take.id;
  position = findUnrecorded(index) ?? index;
}

async function keepTake() {
  if (phase !== "idle") return;
  await request("POST", "takes/keep", { body: { id: take.id } });
  showTake({ ...take, problems: [] });
  advance();
  renderPrompter();
  recordButton.focus();
  await refreshState();
}

function setPhase(newPhase) {
  phase = newPhase;
  renderPrompter();
}

function renderPrompter() {
  byId("welcome").hidden = microphone !== null;
  byId("prompter").hidden = byId("device-field").hidden = microphone === null;
  byId("prompter").classList.toggle("recording", phase === "recording");
  byId("device").disabled = phase !== "idle";
  const sentence = sentences[position];
  if (!sentence) return;

  setText(byId("sentence"), sentence.text);
  setText(byId("position"), `${position + 1} of ${sentences.length.toLocaleString("en")}`);
  byId("is-recorded").hidden = !sentence.clip;
  byId("previous-sentence").disabled = phase !== "idle" || position === 0;
  byId("next-sentence").disabled = phase !== "idle" || position === sentences.length - 1;
  setText(recordButton, { idle: "Record", recording: "Stop", checking: "Checking…" }[phase]);
  // A disabled button would lose the focus.
  recordButton.ariaDisabled = phase === "checking";

  const isTooLoud = phase === "recording" && hasClipped;
  const hasFailed = phase === "idle" && take?.problems.length > 0;
  byId("recording-status").classList.toggle("error", isTooLoud || hasFailed);
  setText(byId("recording-status"), describePhase(isTooLoud));
}

function describePhase(isTooLoud) {
  if (isTooLoud) return "Too loud. Move back a little, or turn the microphone down.";
  if (phase === "recording") return "Recording. Read the sentence, and then stop.";
  if (phase === "checking") return "Saving and checking the take.";
  if (take?.problems.length) return "The last take has a problem, which is shown below.";
  if (findUnrecorded(0) === null) return "You have recorded every sentence of this script.";
  return "When you speak, the meter should reach the green part.";
}

function showTake(newTake) {
  take = newTake;
  byId("take").hidden = !take;
  byId("take-player").replaceChildren();
  if (!take) return;

  if (take.wav) setBadge(byId("take-badge"), "Not saved", "error");
  else if (take.problems.length) setBadge(byId("take-badge"), "Read it again", "error");
  else setBadge(byId("take-badge"), "Saved", "good");
  setText(byId("take-text"), take.text);
  byId("take-notes").replaceChildren(
    ...take.problems.map((text) => create("li", { className: "error" }, text)),
    ...take.warnings.map((text) => create("li", { className: "warning" }, text)),
  );
  if (take.id) {
    byId("take-player").append(createPlayer(take.id, (text) => showMessage(errorNotice, text)));
  }
  byId("keep-take").hidden = !take.id || !take.problems.length;
  byId("save-again").hidden = !take.wav;
}

onConnection((error) => {
  if (error) showMessage(byId("checker-notice"), null);
});
byId("enable-microphone").onclick = () => attempt(errorNotice, openMicrophone);
byId("device").onchange = (event) => {
  localStorage.setItem("microphone", event.target.value);
  attempt(errorNotice, openMicrophone);
};
recordButton.onclick = toggleRecording;
byId("previous-sentence").onclick = () => moveTo(position - 1);
byId("next-sentence").onclick = () => moveTo(position + 1);
byId("retake").onclick = retake;
byId("keep-take").onclick = () => attempt(errorNotice, keepTake);
byId("save-again").onclick = () => phase === "idle" && saveTake(take);

// After a click with the mouse, Space should record and not repeat that click.
byId("record-screen").addEventListener("click", (event) => {
  const isMouseClick = event.detail > 0;
  if (isMouseClick && event.target.closest("#prompter button, #take button")) recordButton.focus();
});
addEventListener("beforeunload", (event) => {
  if (phase !== "idle" || take?.wav) event.preventDefault();
});
