// What a person can change: the answer to an incident, and the reference. Each is confirmed first.
"use strict";

const SNOOZES = { "30m": "30 minutes", "2h": "2 hours", "8h": "8 hours", "1d": "1 day", "1w": "1 week" };
const ANSWERS = {
  accept: ["Accept", "This change becomes the new normal, for its own attributes only. Do this only if it is intended. It can be undone."],
  dismiss: ["Dismiss", "That was fine: the incident closes, and the like of it is not announced again. It can be undone."],
  snooze: ["Snooze", "The incident stays open, but nothing like it is announced for a while. It can be undone."],
  undo: ["Undo", "The latest answer is taken back. If the change is still there, it is announced again."],
};
const REFERENCE_CHANGES = {
  accept: ["Accept", "Accept all as the new normal",
    "Everything is learned anew from the current data, and every open incident closes. Do this only if all the changes are intended. It can be rolled back."],
  rollback: ["Roll back", "Roll back the reference",
    "The previous reference is used again. If the stream still differs from it, an incident will open."],
};

/** Asks before it calls `act`, and stays open to say why if that is refused. */
function confirmed(title, verb, body, act) {
  const outcome = el("p.error", { role: "alert" });
  const go = el("button.main", {
    async onclick() {
      go.disabled = true;
      try {
        await act();
        dialog.close();
        refresh(true);
      } catch (error) {
        fill(outcome, error.message);
        go.disabled = false;
      }
    },
  }, verb);
  const cancel = el("button", { autofocus: true, onclick: () => dialog.close() }, "Cancel");
  const dialog = el("dialog", { "aria-label": title, onclose: () => dialog.remove() },
    el("div.stack", {}, el("h2", {}, `${title}?`), body, outcome, el("div.tools", {}, cancel, go)));
  document.body.append(dialog);
  dialog.showModal();
}

/** `seen` is the id of the reference on show. If another is in use by now, it is refused. */
function changeReference(name, action, seen) {
  const [verb, title, consequence] = REFERENCE_CHANGES[action];
  confirmed(`${title} of ${name}`, verb, [el("p", {}, consequence), el("small", {}, `This replaces the reference ${seen}.`)],
    () => post(`${monitorPath(name)}/reference/${action}`, { reference: seen }));
}

/** `node` says what came of the latest answer, and offers to undo it. */
function answering(name) {
  const node = el("div.tools.receipt", { role: "status", hidden: true });
  function ask(incident, answer) {
    const [verb, consequence] = ANSWERS[answer];
    const length = answer === "snooze" ? el("select", {},
      Object.entries(SNOOZES).map(([value, label]) => el("option", { value, selected: value === "2h" }, label))) : null;
    const body = [el("p.faint", {}, incident.summary), el("p", {}, consequence), length && el("label", {}, "For ", length)];
    confirmed(`${verb}${answer === "undo" ? " the answer to" : ""} this incident`, verb, body, async () => {
      const path = `${monitorPath(name)}/incidents/${encodeURIComponent(incident.id)}/${answer}`;
      const { message } = await post(path, { duration: length?.value });
      node.replaceChildren(el("span", {}, message));
      if (answer !== "undo") node.append(el("button", { onclick: () => ask(incident, "undo") }, "Undo"));
      node.hidden = false;
    });
  }
  return { node, ask };
}

/** The answers that an incident can be given as it stands. */
function possibleAnswers({ closed, snoozed_until: snoozed }) {
  if (REPORT) return [];
  if (!closed) return ["accept", "dismiss", "snooze", snoozed && "undo"];
  if (["accepted", "absorbed", "dismissed"].includes(closed.resolution)) return ["undo"];
  return closed.resolution === "recovered" ? ["dismiss"] : [];
}
