// The charts, drawn by Plotly. It reads markup in labels, so users' text goes through `plain`,
// and never into a hover template.
"use strict";

const plain = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const short = (text, most = 22) => plain([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const onPhone = () => matchMedia("(max-width: 900px)").matches;
const ANY_SIDE = [["reference", "then", "Reference", "circle"], ["current", "now", "Now", "x-thin"]];

function axis(more = {}) {
  const title = more.title && { text: more.title, standoff: 8 };
  return { gridcolor: colour("line"), zeroline: false, automargin: true, fixedrange: true, ...more, title };
}

/** An axis of users' names. They are placed by number, so none is taken for a date or a number. */
const namesAxis = (names, more) => axis({
  tickvals: names.map((_, index) => index), ticktext: names.map((name) => short(name, onPhone() ? 14 : 22)),
  showgrid: false, ticks: "", ticklabelstandoff: 6, ...more,
});

/** Empties a chart's place, and says why. */
function blank(node, message) {
  if (node.data) Plotly.purge(node);
  node.style.height = "";
  node.removeAttribute("role");
  node.removeAttribute("aria-label");
  fill(node, empty(message));
}

function draw(node, label, traces, layout) {
  if (!node.isConnected) return;
  // Drawing the same again would cost time, and drop the tooltip that is being read.
  const drawing = JSON.stringify([traces, layout, colour("card")]);
  if (node.data && node.drawing === drawing) return;
  node.drawing = drawing;
  if (!node.data) node.replaceChildren();
  node.setAttribute("role", "img");
  node.setAttribute("aria-label", label);
  const { height, ...rest } = layout;
  node.style.height = `${height}px`;
  const family = getComputedStyle(document.body).fontFamily;
  Plotly.react(node, traces, {
    autosize: true,
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family, size: 12, color: colour("faint") },
    margin: { l: 8, r: 8, t: 8, b: 8 },
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("faint"), font: { family, color: colour("ink") } },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", itemsizing: "constant" },
    dragmode: false,
    ...rest,
  }, { displayModeBar: false, responsive: true, typesetMath: false, showTips: false });
}

/** Plotly shows a date as it is spelled, so it is spelled in the reader's time zone. */
function localTime(timestamp) {
  const date = new Date(timestamp);
  return new Date(date - date.getTimezoneOffset() * 60000).toISOString().slice(0, -1);
}

function mostBlamed(points, most) {
  const totals = new Map();
  for (const point of points) {
    for (const { attribute, share } of point.responsibility) {
      totals.set(attribute, (totals.get(attribute) ?? 0) + share * weight(point));
    }
  }
  return [...totals].sort((a, b) => b[1] - a[1]).slice(0, most).map(([name]) => name);
}

// A steady window's few alerts have shares that sum to 1 too. Drawn in full, they would shout.
const weight = (point) => (point.drift ? 1 : Math.min(0.3, 0.1 + (point.alert_ratio ?? 0)));

/** Violation and drift over time, above responsibility by attribute. */
function drawTimeline(node, points, incidents) {
  const timed = points.every((point) => point.timestamp);
  const place = (at) => (timed && at.timestamp ? localTime(at.timestamp) : at.tuples_seen);
  const x = points.map(place);
  const [first, last] = [points[0], points.at(-1)];
  const names = mostBlamed(points, 5);
  const shares = names.map((name) => points.map((point) =>
    point.responsibility.find(({ attribute }) => attribute === name)?.share ?? 0));
  const drifting = points.filter((point) => point.drift);
  const line = (key, name, style) => ({
    x, y: points.map((point) => point[key]), name, mode: points.length > 1 ? "lines" : "markers",
    line: { width: 2, ...style }, marker: { color: style.color }, hoverinfo: "text",
    hovertext: points.map((point) => [
      moment(point), `${percent(point.alert_ratio)} of ${plural(point.size, "tuple")} non-conforming`,
      `mean violation ${shown(point.mean_violation, 2)}`, `MMD² ${shown(point.mmd2, 2)}`,
    ].join("<br>")),
  });
  const marked = incidents.filter((incident) => incident.onset.tuples_seen <= last.tuples_seen &&
    (incident.ended ?? last).tuples_seen >= first.tuples_seen);
  const start = (incident) => place(incident.onset.tuples_seen > first.tuples_seen ? incident.onset : first);
  const tone = (incident) => colour(incident.severity === "critical" ? "blame" : "warming");
  const top = Math.max(0.02, ...points.map((point) => Math.max(point.alert_ratio, point.mean_violation)));
  const strip = 20 * Math.max(names.length, 1);
  const split = strip / (strip + 170);
  draw(node, `Timeline of ${plural(points.length, "window")}, of which ${drifting.length} drifted`, [
    line("alert_ratio", "Non-conforming", { color: colour("ink") }),
    line("mean_violation", "Mean violation", { color: colour("then"), dash: "dot" }),
    {
      x: drifting.map(place), y: drifting.map(() => top * 1.12), name: "Drift", mode: "markers",
      marker: { symbol: "triangle-up", size: 8, color: colour("blame") }, hoverinfo: "text",
      hovertext: drifting.map((point) => `Drift at ${moment(point)}<br>p = ${shown(point.p_value, 2)}`),
    },
    {
      type: "heatmap", yaxis: "y2", x, y: names.map((_, index) => index), ygap: 3,
      z: shares.map((row) => row.map((share, index) => share * weight(points[index]))),
      zmin: 0, zmax: 1, showscale: false, colorscale: [[0, colour("soft")], [1, colour("hot")]],
      hoverinfo: "text",
      text: shares.map((row, index) => row.map((share) => `${short(names[index], 60)}: ${percent(share)}`)),
    },
  ], {
    height: strip + 240,
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
    xaxis: axis({
      type: timed ? "date" : "linear", anchor: "y2", showgrid: false, nticks: onPhone() ? 4 : 8,
      title: timed ? undefined : "tuples seen", tickangle: 0,
    }),
    yaxis: axis({ domain: [split + 0.05, 1], range: [-top * 0.04, top * 1.22], tickformat: ".3~p", nticks: 5 }),
    yaxis2: namesAxis(names, { domain: [0, split], range: [Math.max(names.length, 1) - 0.5, -0.5] }),
    shapes: marked.flatMap((incident) => {
      const frame = { yref: "y domain", y0: 0, y1: 1, x0: start(incident), layer: "below" };
      return [
        { ...frame, type: "rect", x1: place(incident.ended ?? last), fillcolor: tone(incident), opacity: 0.1, line: { width: 0 } },
        { ...frame, type: "line", x1: frame.x0, line: { color: tone(incident), width: 1.5, dash: "dash" } },
      ];
    }),
    annotations: marked.slice(0, onPhone() ? 1 : 4).map((incident) => ({
      x: start(incident), yref: "y domain", y: 0.8, xanchor: "right", showarrow: false, text: incident.severity,
      textangle: -90, yanchor: "top", font: { color: tone(incident), size: 11 },
    })),
  });
}

function drawSpark(node, points) {
  const y = points.map((point) => point.alert_ratio);
  const drifting = points.map((point) => (point.drift ? point.alert_ratio : null));
  draw(node, "Share of non-conforming tuples over time", [
    { y, mode: "lines", hoverinfo: "skip", line: { color: colour("faint"), width: 2 } },
    { y: drifting, mode: "markers", hoverinfo: "skip", marker: { symbol: "triangle-up", color: colour("blame") } },
  ], {
    height: 64, showlegend: false, margin: { l: 0, r: 0, t: 12, b: 0 },
    xaxis: axis({ visible: false, range: [-0.5, y.length - 0.5] }),
    yaxis: axis({ visible: false, range: [-0.1, 1.2].map((edge) => edge * Math.max(0.05, ...y)) }),
  });
}

function drawShares(node, responsibility, alarming) {
  const top = responsibility.slice(0, 20);
  const label = top.map(({ attribute, share }) => `${attribute} ${percent(share)}`).join(", ");
  draw(node, label, [{
    type: "bar", orientation: "h", x: top.map(({ share }) => share), y: top.map((_, index) => index),
    text: top.map(({ share }) => percent(share)), textposition: "outside", cliponaxis: false,
    textfont: { color: colour("ink") }, width: 0.66,
    marker: { color: colour(alarming ? "hot" : "faint"), cornerradius: 3 },
    hoverinfo: "text", hovertext: top.map(({ attribute }) => short(attribute, 60)),
  }], {
    height: 16 + 31 * top.length,
    margin: { l: 8, r: 44, t: 8, b: 8 },
    xaxis: axis({ visible: false, range: [0, top[0].share] }),
    yaxis: namesAxis(top.map(({ attribute }) => attribute), {
      range: [top.length - 0.5, -0.5], tickfont: { color: colour("ink"), size: 13 },
    }),
  });
}

function drawDistribution(node, name, { edges, labels, reference, current }, now) {
  const x = edges ? reference.map((_, index) => (edges[index] + edges[index + 1]) / 2) : labels.map((_, index) => index);
  const bin = (index) => (edges ? `${number(edges[index])} to ${number(edges[index + 1])}` : short(labels[index], 60));
  const bars = (y, label, marker) => ({
    type: "bar", x, y, name: label, marker, hoverinfo: "text",
    hovertext: y.map((share, index) => `${bin(index)}<br>${label}: ${percent(share)}`),
  });
  const hatched = { shape: "/", size: 5, solidity: 0.35, fgcolor: colour("now"), fgopacity: 1 };
  draw(node, `Distribution of ${name}, then and now`, [
    bars(reference, "Reference", { color: colour("then"), opacity: edges ? 0.55 : 0.8 }),
    bars(current, now, { color: "transparent", pattern: hatched, line: { color: colour("now"), width: 1 } }),
  ], {
    height: 290, barmode: edges ? "overlay" : "group", bargap: edges ? 0.08 : 0.25,
    xaxis: edges ? axis({ title: short(name, 40), showgrid: false }) : namesAxis(labels, { title: short(name, 40) }),
    yaxis: axis({ tickformat: ".3~p", title: "share of rows" }),
  });
}

function clouds(points, now, hover) {
  return ANY_SIDE.map(([side, tone, name, symbol]) => ({
    ...points[side], name: side === "current" ? now : name, mode: "markers",
    hoverinfo: hover ? "x+y" : "skip",
    marker: {
      symbol, size: points.averaged ? 8 : 5, color: colour(tone), opacity: hover || points.averaged ? 0.6 : 0.45,
      line: { color: colour(tone), width: side === "current" ? 1.2 : 0 },
    },
  }));
}

function drawRelation(node, name, relation, now) {
  draw(node, `${name} against ${relation.against}`, clouds(relation, now, true), {
    height: 290,
    xaxis: axis({ title: short(relation.against, 40), range: relation.x_range }),
    yaxis: axis({ title: short(name, 40), range: relation.y_range }),
  });
}

function drawMap(node, map, exemplars, now) {
  const marks = GROUPS.map(({ key, title, letter, symbol, tone }) => ({
    ...map[key], name: title, mode: "markers+text", textposition: "top center",
    text: map[key].x.map((_, index) => `${letter}${index + 1}`),
    textfont: { color: colour("ink"), weight: 700, size: 11, shadow: `0 0 3px ${colour("card")}` },
    marker: { symbol, size: key === "shared" ? 10 : 15, color: colour(tone), line: { color: colour("card"), width: 1.5 } },
    hoverinfo: "text", cliponaxis: false,
    hovertext: exemplars[key].map((exemplar) => [
      `${title}: ${percent(exemplar.reference_share)} → ${percent(exemplar.current_share)} of rows`,
      ...exemplar.distinguishing.map((name) => `${short(name, 40)}: ${short(cellText(exemplar, name), 40)}`),
    ].join("<br>")),
  }));
  const [xaxis, yaxis] = map.axes.map((names) => axis({
    showticklabels: false, showgrid: false, showline: true, linecolor: colour("line"),
    title: names.length ? `mostly ${names.slice(0, 2).map((name) => short(name, 18)).join(", ")}` : undefined,
  }));
  draw(node, "Map of both windows, with the exemplars", [...clouds(map, now, false), ...marks], { height: 420, xaxis, yaxis });
}
