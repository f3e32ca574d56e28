// A monitor's page, as it is now or as it was during one incident.
"use strict";

const RECENT_WINDOWS = 60;
const EVIDENCE_EVERY_MS = 4000;

function heroCard(name, incidentId) {
  let seen;
  const button = (action, label) => el("button", { onclick: () => changeReference(name, action, seen) }, label);
  const [accept, rollback] = [button("accept", "Accept all as new normal"), button("rollback", "Roll back")];
  const [label, body, facts] = [el("div.tools"), el("div.stack"), el("dl.facts")];
  const actions = el("div.tools.actions", {}, rollback, accept);
  const receipt = answering(name);
  const incidents = incidentViews(receipt.ask);
  const node = el("section", { "aria-label": "State" }, el("div.lead", {}, label, actions), body, receipt.node, incidents.node, facts);
  return {
    node,
    /** `chosen` is the incident that the address names, if it names one. */
    show(monitor, chosen) {
      const open = openIncidents(monitor);
      const over = chosen ? chosen.closed : REPORT && !open.length && monitor.incidents[0]?.closed;
      const state = over ? "closed" : chosen?.severity ?? stateOf(monitor);
      const [heading, sentence] = chosen ? [changed(chosen)] : headline(monitor);
      const others = chosen ? open.filter((each) => each !== chosen) : [];
      seen = monitor.reference?.id;
      node.className = `card hero ${state}`;
      actions.hidden = Boolean(REPORT || incidentId || !monitor.reference);
      accept.hidden = !monitor.window;
      rollback.hidden = !monitor.can_roll_back;
      fill(label, over ? pill(state, chosen && ENDINGS[over.resolution]) : pill(state, open.length ? "Open" : null),
        el("b", {}, monitor.title ?? name),
        incidentId && el("a", { href: link(name) }, REPORT ? "Whole stream" : "Back to now"),
        others.length > 0 && el("span.faint", {}, `${over ? "Open" : "Also open"}: ${severities(others)}`));
      fill(body,
        el("div", {}, el("h1", {}, heading), sentence && el("p", {}, sentence)),
        monitor.problem && el("p.notice", {}, monitor.problem),
        warmUp(monitor));
      incidents.show(monitor, chosen ? [chosen] : open);
      facts.hidden = !incidents.node.hidden;
      fill(facts, monitorFacts(monitor));
    },
  };
}

function timelineCard(incidentId) {
  let all = Boolean(REPORT) && !incidentId;
  let last;
  const chart = el("div");
  const toggle = el("button", { onclick: () => { all = !all; show(...last); } }, "Show all");
  function show(monitor, incident) {
    last = [monitor, incident];
    const points = monitor.timeline;
    const index = (at) => points.findLastIndex((point) => point.tuples_seen <= at.tuples_seen);
    const to = incident?.ended ? index(incident.ended) + 12 : points.length;
    const from = Math.max(0, Math.min(to - RECENT_WINDOWS, incident ? index(incident.onset) - 12 : to));
    toggle.hidden = from === 0 && to >= points.length;
    toggle.setAttribute("aria-pressed", all);
    if (points.length) drawTimeline(chart, all ? points : points.slice(from, to), monitor.incidents);
    else blank(chart, "No window has been judged yet.");
  }
  return { node: card(".wide", "Timeline", "Each window's verdict, and below it responsibility by attribute.", toggle, chart), show };
}

function segmentTable(segments) {
  const rows = segments.toSorted((a, b) => b.drift - a.drift || b.size - a.size).map((segment) => el("tr", {},
    el("th", { scope: "row" }, segment.segment),
    el("td", {}, pill(segment.drift ? "drifting" : "steady")),
    el("td", {}, count(segment.size)),
    el("td", {}, segment.drift && culprits(segment.responsibility))));
  return table("segments", ["Segment", "Verdict", "Tuples", "Responsible"], el("tbody", {}, rows));
}

function monitorPage(name, incidentId) {
  const path = monitorPath(name);
  const [hero, timeline] = [heroCard(name, incidentId), timelineCard(incidentId)];
  const evidence = [attributeCard(), tuplesCard(), exemplarsCard()];
  const reference = referenceCard();
  const [bars, barsHint, incidents, segments] = [el("div"), el("span"), el("div"), el("div.scroll.list")];
  const segmentsCard = card("", "Segments", "Each segment's own verdict in this window.", null, segments);
  const [barsCard, incidentsCard] = [card("", "Responsibility", barsHint, null, bars), card("", "Incidents", null, null, incidents)];
  const subject = el("p.subject.faint");
  const learned = [timeline.node, barsCard, segmentsCard, subject, ...evidence.map(({ node }) => node), reference.node];
  const cards = [timeline.node, el("div.side", {}, barsCard, incidentsCard), ...learned.slice(2)];
  let drawn = { at: 0 };

  async function showEvidence(monitor, incident, forced) {
    // Between verdicts the evidence is slow to change, and it should hold still while it is read.
    const about = `${incident?.id} ${monitor.reference.id} ${monitor.phase}`;
    const version = incident?.closed ? "over" : `${monitor.window?.id} ${monitor.alerts} ${monitor.exemplars}`;
    const due = version !== drawn.version && Date.now() - drawn.at > EVIDENCE_EVERY_MS;
    if (!forced && about === drawn.about && !due) return;
    drawn = { about, version, at: Date.now() };
    const now = incident?.closed ? "Incident" : REPORT && !incident ? "Last window" : "Now";
    const scope = { path, incident: incident?.id, live: !REPORT, now };
    await Promise.all([...evidence, reference].map((part) => part.show(scope)));
  }

  return {
    async refresh(_, forced) {
      const monitor = await get(path);
      if (page !== this) return;
      const wanted = incidentId ?? (REPORT ? null : monitor.incident?.id);
      const incident = monitor.incidents.find(({ id }) => id === wanted);
      if (incidentId && !incident) {
        fill(VIEW, card(".door", "This incident is not held here", monitor.merging === false ? monitor.problem : "A monitor keeps only its latest incidents. Its events are in your outputs.",
          null, el("a", { href: link(name) }, `See ${name} as it is now`)));
        return;
      }
      if (!hero.node.isConnected) VIEW.replaceChildren(hero.node, ...cards);
      document.title = `${STATES[stateOf(monitor)].join(" ")} · ${monitor.title ?? name} · whydrift`;
      hero.show(monitor, incidentId && incident);
      for (const node of learned) node.hidden = !monitor.reference;
      incidentsCard.hidden = !monitor.reference && !monitor.incidents.length;
      fill(incidents, incidentList(monitor));
      if (!monitor.reference) return;
      const oneOfSeveral = incident && !incidentId && monitor.open_incidents.length > 1;
      subject.hidden = !oneOfSeveral;
      fill(subject, oneOfSeveral && ["The rows below are those of the first incident: ", el("b", {}, changed(incident)), ". Each of the others links to its own."]);
      timeline.show(monitor, incident);
      const { responsibility } = incident ?? monitor;
      fill(barsHint, oneOfSeveral ? "For the first incident." : incident ? "For this incident." : REPORT ? "Over the whole stream." : "Over the latest window.");
      if (responsibility.length) drawShares(bars, responsibility.slice(0, 6), Boolean(incident || (REPORT && monitor.incidents.length)));
      else blank(bars, incident ? "No attribute is to blame for this." : "Nothing to blame.");
      const verdicts = (incident?.closed ? null : monitor.window?.segments) ?? [];
      segmentsCard.hidden = !verdicts.length;
      fill(segments, segmentTable(verdicts));
      await showEvidence(monitor, incident, forced);
    },
  };
}
