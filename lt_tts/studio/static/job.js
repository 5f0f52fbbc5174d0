// The panel that shows a job's progress, its result and its log.

import { isActive, refreshState, request } from "./api.js";
import { attempt, create, setText, showMessage } from "./dom.js";

// Early in a task, its speed says little about the time left.
const MIN_FRACTION_FOR_ESTIMATE = 0.005;

export class JobPanel {
  /** Fill `element` with the panel for the job `kind`. */
  constructor(element, kind) {
    this.element = element;
    this.title = create("h2", { tabIndex: -1 });
    this.stop = create("button", {}, "Stop");
    this.bar = create("progress", { ariaLabel: "Progress" });
    this.task = create("span");
    this.timeLeft = create("span");
    this.status = create("p", { className: "spread faint" }, this.task, this.timeLeft);
    this.result = create("p", { role: "status" });
    this.hint = create("p", { className: "faint" });
    this.error = create("p", { className: "notice error", role: "alert", hidden: true });
    this.log = create("pre", { tabIndex: 0 });
    const details = create("details", {}, create("summary", {}, "Details"), this.log);
    details.ontoggle = () => (this.log.scrollTop = this.log.scrollHeight);
    const heading = create("div", { className: "spread" }, this.title, this.stop);
    element.append(heading, this.bar, this.status, this.result, this.hint, this.error, details);

    this.stop.onclick = () =>
      attempt(this.error, async () => {
        await request("DELETE", `jobs/${kind}`);
        await refreshState();
      });
  }

  /**
   * Show `job`, or hide the panel if it is null. `texts` has the `title`, the message for a job that
   * was `stopped`, and optionally a `hint` for one that is running.
   */
  render(job, texts) {
    this.element.hidden = !job;
    if (!job) return;
    const isRunning = isActive(job);
    setText(this.title, texts.title);
    this.stop.hidden = this.bar.hidden = this.status.hidden = !isRunning;
    this.stop.disabled = job.state === "stopping";
    showMessage(this.hint, isRunning ? texts.hint : null);

    if (job.task && job.fraction > 0) this.bar.value = job.fraction;
    else this.bar.removeAttribute("value");
    setText(this.task, job.state === "stopping" ? "Stopping…" : job.task || "Working…");
    const hasEstimate = job.state === "running" && job.fraction >= MIN_FRACTION_FOR_ESTIMATE;
    setText(this.timeLeft, hasEstimate ? formatTimeLeft(job.seconds_left) : "");

    const tone = { finished: "good", failed: "error" }[job.state] ?? "";
    this.result.className = `notice ${tone}`;
    showMessage(this.result, job.state === "stopped" ? texts.stopped : job.message);

    const isAtEnd = this.log.scrollTop + this.log.clientHeight >= this.log.scrollHeight - 4;
    setText(this.log, job.log || "There are no messages yet.");
    if (isAtEnd) this.log.scrollTop = this.log.scrollHeight;
  }
}

function formatTimeLeft(seconds) {
  if (seconds === null) return "";
  if (seconds < 60) return "Less than a minute left";
  return `About ${Math.round(seconds / 60)} min left`;
}
