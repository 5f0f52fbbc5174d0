// The Train screen: a card for each kind of clone, and the progress of training.

import { isActive, refreshState, request } from "./api.js";
import { saveLanguage } from "./dialogs.js";
import { attempt, byId, create, formatCount, formatDuration } from "./dom.js";
import { setBadge, setText, showMessage } from "./dom.js";
import { JobPanel } from "./job.js";
import { chooseVoice } from "./listen.js";

const errorNotice = byId("train-error");
const panel = new JobPanel(byId("train-job"), "train");
const cards = new Map();

export function render({ corpus, clones, jobs }) {
  const job = jobs.train;
  byId("train-empty").hidden = corpus.counts.used > 0;
  const clips = formatCount(corpus.counts.used, "clip");
  const amount = `You have ${formatDuration(corpus.seconds)} of speech in ${clips}.`;
  setText(byId("train-amount"), `${amount} ${corpus.advice}`);

  const trained = clones.find((clone) => clone.recipe === job?.recipe);
  panel.render(job, {
    title: `Training: ${trained?.title}`,
    hint: "You can close this tab. Training goes on for as long as the studio's command runs.",
    stopped: "Training was stopped. It continues from its last saved step when you start it again.",
  });
  for (const clone of clones) {
    if (!cards.has(clone.recipe)) cards.set(clone.recipe, createCard(clone));
    const card = cards.get(clone.recipe);
    const status = describeClone(clone, isActive(job) && clone === trained);
    setBadge(card.badge, status.badge, status.tone);
    showMessage(card.note, status.note);
    setText(card.start, status.action);
    card.start.disabled = isActive(job) || !corpus.counts.used;
    card.listen.hidden = clone.version === null;
    const suggestsListening = status.tone === "good";
    card.start.classList.toggle("primary", !suggestsListening);
    card.listen.classList.toggle("primary", suggestsListening);
  }
}

function describeClone(clone, isTraining) {
  const keepsOldVoice = "Your current voice stays in use until the new one is ready.";
  if (isTraining) {
    const note = clone.has_unfinished_retraining ? keepsOldVoice : null;
    return { badge: "Training", tone: "warning", note, action: "Training…" };
  }
  if (clone.version === null) return { badge: "Not trained", action: "Start training" };
  if (clone.has_unfinished_retraining) {
    const note = keepsOldVoice;
    return { badge: "Retraining stopped", tone: "warning", note, action: "Continue training" };
  }
  if (clone.is_outdated) {
    const note = `Your clips have changed since it was trained. ${keepsOldVoice}`;
    return { badge: "Out of date", tone: "warning", note, action: "Retrain" };
  }
  if (!clone.is_finished) {
    const note = "You can already hear what it has learned so far.";
    return { badge: "Partly trained", tone: "warning", note, action: "Continue training" };
  }
  return { badge: "Ready", tone: "good", note: `It is in ${clone.run_dir}.`, action: "Train more" };
}

function createCard({ recipe, title, summary }) {
  const badge = create("span");
  const note = create("p", { className: "faint" });
  const start = create("button", { onclick: () => startTraining(recipe) });
  const listen = create("a", { className: "button", href: "#listen" }, "Hear it");
  listen.onclick = () => chooseVoice(recipe);
  const heading = create("div", { className: "spread" }, create("h2", {}, title), badge);
  const buttons = create("div", { className: "row" }, start, listen);
  const properties = { className: "card clone", role: "group", ariaLabel: title };
  byId("clones").append(create("div", properties, heading, create("p", {}, summary), note, buttons));
  return { badge, note, start, listen };
}

function startTraining(recipe) {
  attempt(errorNotice, async () => {
    await saveLanguage(byId("train-screen"));
    await request("POST", "jobs/train", { body: { recipe } });
    await refreshState();
    panel.title.focus();
  });
}
