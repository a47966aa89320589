// Polls page.json and renders it. The URL fragment holds the selected bandit, so it can be shared.

import { ARM_COLOURS, BANDIT_COLOURS, Chart } from "./charts.js";
import {
  createElement, createNameElement, formatCount, formatInteger, formatNumber, formatPercent,
  formatTimestamp, updateList,
} from "./format.js";

const POLL_MILLISECONDS = 1000;
const TIMEOUT_MILLISECONDS = 10000;
const $ = (selector) => document.querySelector(selector);
const meanChart = new Chart($("#means"), { formatValue: formatNumber });
const shareChart = new Chart($("#shares"), {
  formatValue: formatPercent, formatAxisValue: formatPercent, range: [0, 1], isStacked: true,
});
const regretChart = new Chart($("#regrets"), {
  formatValue: formatNumber, range: (_plot, _min, max) => [0, max * 1.08 || 1],
});

let displayedBandit = null; // Requested again while the URL selects no bandit.
let latestPollId = 0;
let pollTimer;

const getSelectedBandit = () => new URLSearchParams(location.hash.slice(1)).get("bandit");

async function pollPageData() {
  clearTimeout(pollTimer);
  const pollId = ++latestPollId;
  const query = new URLSearchParams({ search: $("#search").value, span: $("#span").value });
  const banditName = getSelectedBandit() ?? displayedBandit;
  if (banditName) query.set("bandit", banditName);
  const data = await fetch(`page.json?${query}`, { signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) })
    .then((response) => response.json())
    .catch(() => null);
  if (pollId !== latestPollId) return; // A newer request has superseded this one.
  pollTimer = setTimeout(pollPageData, POLL_MILLISECONDS);
  $("#status").textContent = !data ? "Disconnected" : data.ready ? "Live" : "Not ready";
  $("#status").classList.toggle("live", Boolean(data?.ready));
  if (data) renderPage(data);
}

function renderPage(data) {
  displayedBandit = data.bandit?.name ?? null;
  $("#caption").textContent = data.caption;
  $("#worker").textContent = [
    formatCount(data.openChoices, "open choice"),
    `${formatInteger(data.rejected)} rejected`,
    ...(data.lag == null ? [] : [`lag ${formatInteger(data.lag)}`]),
  ].join(" · ");
  renderLists(data);
  $("#bandit").hidden = !data.bandit;
  $("#empty").hidden = Boolean(data.bandit);
  $("#empty").textContent = data.isHeld ? "Loading…"
    : getSelectedBandit() ? `This worker does not hold the bandit “${getSelectedBandit()}”.`
    : "Waiting for the first event.";
  if (data.bandit) {
    renderTiles(data.bandit, data.now);
    renderArmCharts(data.bandit);
    renderRegretChart(data.bandit, data.compared);
  }
}

function createRow(banditName, annotation, text, isCurrent = false) {
  const href = `#${new URLSearchParams({ bandit: banditName })}`;
  const link = createElement(
    "a",
    { href, ariaCurrent: String(isCurrent) },
    createNameElement("b", banditName),
    createNameElement("small", annotation),
    createElement("p", {}, text),
  );
  return createElement("li", {}, link);
}

function renderLists({ listed, bandits: banditCount, changes, now, bandit }) {
  const total = formatInteger(banditCount);
  $("#matches").textContent = listed.length < banditCount ? `${listed.length} of ${total}` : total;
  updateList($("#bandits"), listed.map((match) => createRow(
    match.name,
    match.leader == null ? "" : `${match.leader} leads`,
    `Episode ${formatInteger(match.episode)} · ${formatCount(match.rewards, "reward")}`,
    match.name === bandit?.name,
  )));
  $("#no-changes").hidden = changes.length > 0;
  updateList($("#changes"), changes.map((change) =>
    createRow(change.bandit, formatTimestamp(change.time, now), change.text)));
}

function renderTile(selector, value, detail) {
  $(`${selector} b`).textContent = value;
  $(`${selector} small`).textContent = detail;
}

function renderTiles(bandit, now) {
  $("#name").textContent = bandit.name;
  $("#policy").textContent = bandit.policy === bandit.name ? "" : bandit.policy;
  renderTile("#leader", bandit.leader ?? "–",
    `mean ${formatNumber(bandit.leaderMean)}, of ${formatCount(bandit.armCount, "arm")}`);
  renderTile("#episode", formatInteger(bandit.episode),
    `${formatCount(bandit.episodeLength, "reward")} since ${formatTimestamp(bandit.episodeStart, now)}`);
  renderTile("#rewards", formatInteger(bandit.rewards),
    formatCount(bandit.unanswered, "unanswered choice"));
  $("#regret h3").textContent = getRegretTitle(bandit);
  const regretDetail = bandit.trueRegret == null
    ? "reward lost, judged from rewards"
    : `true; the estimate is ${formatNumber(bandit.estimatedRegret)}`;
  renderTile("#regret", formatNumber(bandit.trueRegret ?? bandit.estimatedRegret), regretDetail);
}

const getRegretTitle = (bandit) => (bandit.trueRegret == null ? "Estimated regret" : "Regret");

function renderArmCharts({ arms, times, changeTimes }) {
  const buildLine = (arm, index, values) =>
    ({ label: arm.name, colour: ARM_COLOURS[index], times, values });
  meanChart.renderLines(arms.map((arm, index) => ({
    ...buildLine(arm, index, arm.means), note: arm.good === false ? "trailing" : "",
  })), changeTimes);
  shareChart.renderLines(arms.map((arm, index) => buildLine(arm, index, arm.shares)), changeTimes);
}

// Plots the `compared` bandits whose regret is of the same type as `bandit`'s: true or estimated.
function renderRegretChart(bandit, compared) {
  const hasTrueRegret = bandit.trueRegret != null;
  const comparable = compared.filter(({ regrets }) => (regrets.at(-1) != null) === hasTrueRegret);
  const lines = (comparable.length ? comparable : [bandit]).map((series, index) => ({
    label: series.name,
    colour: BANDIT_COLOURS[index],
    times: series.times,
    values: hasTrueRegret ? series.regrets : series.estimates,
  }));
  if (hasTrueRegret && lines.length === 1) {
    lines.push({ ...lines[0], label: "estimate", values: bandit.estimates, isDashed: true });
  }
  $("#regrets h3 span").textContent = getRegretTitle(bandit);
  regretChart.renderLines(lines, comparable.length > 1 ? [] : bandit.changeTimes);
}

addEventListener("hashchange", pollPageData);
$("#search").addEventListener("input", pollPageData);
$("#span").addEventListener("change", pollPageData);
pollPageData();
