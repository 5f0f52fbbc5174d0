// One clip on the Review screen.

import { create, setBadge, setText } from "./dom.js";
import { createPlayer } from "./player.js";

const REJECTED_REASON = "rejected in review";

export class ClipRow {
  /**
   * `onChange` receives this row, a description of a change, and a function from the clip's current
   * state to its new one. It resolves to whether the change was saved. `onError` receives a message.
   */
  constructor(clip, onChange, onError) {
    this.player = createPlayer(clip.id, onError);
    this.text = create("textarea", {
      rows: 2,
      dir: "auto",
      placeholder: "Type the words that are spoken",
      ariaLabel: `Text of ${clip.id}`,
    });
    this.notes = create("ul", { className: "notes" });
    this.badge = create("span");
    this.details = create("span");
    this.accept = create("button", { ariaLabel: `Accept ${clip.id}` }, "Accept");
    this.reject = create("button", { ariaLabel: `Reject ${clip.id}` }, "Reject");
    const details = create("p", { className: "details faint" }, this.badge, " ", this.details);
    this.element = create(
      "li",
      { className: "card clip" },
      this.player,
      create("div", {}, this.text, this.notes, details),
      create("div", { className: "actions" }, this.accept, this.reject),
    );

    this.text.onblur = async () => {
      if (!this.isEditing && !this.isUnsaved) return;
      const text = this.text.value;
      this.isEditing = false;
      this.isUnsaved = !(await onChange(this, "Corrected", (state) => ({ ...state, text })));
      this.show(this.clip);
    };
    this.text.oninput = () => (this.isEditing = true);
    this.text.onkeydown = (event) => {
      if (event.isComposing || (event.key !== "Enter" && event.key !== "Escape")) return;
      event.preventDefault();
      if (event.key === "Escape") {
        this.text.value = this.clip.state.text;
        this.isEditing = this.isUnsaved = false;
        this.show(this.clip);
      }
      this.focus();
    };
    this.accept.onclick = () => {
      // Accepting overrides only the faults that the user has seen.
      const is_accepted = this.clip.faults.length > 0;
      onChange(this, "Accepted", (state) => ({ text: state.text, is_accepted }));
    };
    this.reject.onclick = () => {
      const changes = { is_left_out: true, reason: REJECTED_REASON };
      onChange(this, "Rejected", (state) => ({ text: state.text, ...changes }));
    };
    this.show(clip);
  }

  focus() {
    this.player.querySelector("button").focus();
  }

  show(clip) {
    const { state, faults } = clip;
    const hadFocus = this.element.contains(document.activeElement);
    if (!this.isEditing && state.text !== this.clip?.state.text) this.text.value = state.text;
    this.clip = clip;

    const hasProblems = faults.length > 0 && !state.is_accepted;
    if (state.is_left_out) setBadge(this.badge, "Left out");
    else if (!clip.is_used) setBadge(this.badge, "Not used for a clone", "error");
    else setBadge(this.badge, "In use", hasProblems ? "warning" : "good");
    const details = [clip.id, `${clip.seconds.toFixed(1)} s`, clip.measurements];
    setText(this.details, details.filter(Boolean).join(" · "));
    const notes = listNotes(clip);
    if (this.isUnsaved) notes.unshift(["error", "This text is not saved. Enter tries again."]);
    this.notes.replaceChildren(
      ...notes.map(([tone, text]) => create("li", { className: tone, dir: "auto" }, text)),
    );
    this.element.classList.toggle("unused", !clip.is_used);
    this.accept.hidden = !state.is_left_out && !hasProblems;
    this.reject.hidden = state.is_left_out;
    if (hadFocus && document.activeElement.hidden) this.focus();
  }
}

/** Return the tone and the text of each thing that is wrong with a clip. */
function listNotes({ state, faults, seconds }) {
  const notes = [];
  if (!seconds) notes.push(["error", "Its file cannot be read."]);
  if (state.reason) notes.push(["warning", asSentence(state.reason)]);
  if (state.heard && state.heard !== state.text) notes.push(["", `Heard: ${state.heard}`]);
  for (const fault of faults) {
    const tone = fault.is_harmful ? "error" : "warning";
    if (state.reason.includes(fault.message)) continue;
    notes.push([state.is_accepted ? "" : tone, `It ${fault.message}`]);
  }
  return notes;
}

function asSentence(phrase) {
  return `${phrase[0].toUpperCase()}${phrase.slice(1).replace(/\.$/, "")}.`;
}
