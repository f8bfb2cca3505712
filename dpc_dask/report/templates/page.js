const element = (id) => document.getElementById(id);
const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

const AXIS = {
  gridcolor: "#eef1f4", linecolor: "#9aa5b1", zeroline: false, automargin: true,
  exponentformat: "e", hoverformat: ".5~g", title: { standoff: 8 },
};
const MARGIN = { l: 60, r: 12, t: 30, b: 44 };
const TEMPLATE = {
  layout: {
    font: { family: "system-ui, sans-serif", color: "#1f2933" }, margin: MARGIN, xaxis: AXIS, yaxis: AXIS,
    showlegend: true, legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemsizing: "constant" },
    hovermode: "closest", hoverlabel: { bgcolor: "white" },
  },
  data: {
    scatter: [{
      hoverinfo: "x+y+text", textposition: "top center", cliponaxis: true,
      textfont: { weight: "bold", shadow: Array(8).fill("0 0 3px white").join() },
      unselected: { marker: { opacity: 1 } },
    }],
  },
};

async function draw(name, { data, layout, cloud }) {
  const plot = element(name), picks = name === "decision_graph";
  const buttons = [...(picks ? ["select2d"] : []), "zoom2d", "pan2d", "autoScale2d", "toImage"];
  await Plotly.newPlot(
    plot,
    cloud ? [...data, cornersOf(cloud)] : data,
    { ...layout, template: TEMPLATE, dragmode: picks ? "select" : "zoom", selectdirection: "d" },
    { responsive: true, displaylogo: false, modeBarButtons: [buttons], doubleClick: "autosize" },
  );
  if (cloud) await showCloud(plot, cloud);
  if (picks) offerPicker(plot, report.picker);
}

// An unseen trace that makes the axes span the cloud.
function cornersOf({ low, span }) {
  const [x, y] = [0, 1].map((axis) => [low[axis], low[axis] + span[axis]]);
  return { x, y, mode: "markers", marker: { opacity: 0 }, hoverinfo: "skip", showlegend: false };
}

// The cloud is painted anew for each view. That is quicker than SVG, and needs no WebGL.
function showCloud(plot, { low, span, palette, ...packed }) {
  const shares = new Float32Array(bytes(packed.shares).buffer), colors = bytes(packed.color);
  let painted;
  function paint() {
    const [x0, x1] = plot.layout.xaxis.range, [y0, y1] = plot.layout.yaxis.range;
    const frame = plot.querySelector(".nsewdrag").getBoundingClientRect();
    const view = String([x0, x1, y0, y1, frame.width]);
    if (view === painted) return;
    painted = view;
    const canvas = document.createElement("canvas"), zoom = Math.max(devicePixelRatio, 2);
    const width = (canvas.width = zoom * frame.width), height = (canvas.height = zoom * frame.height);
    const seen = [];
    colors.forEach((color, index) => {
      const x = ((low[0] - x0 + shares[2 * index] * span[0]) / (x1 - x0)) * width;
      const y = ((y1 - low[1] - shares[2 * index + 1] * span[1]) / (y1 - y0)) * height;
      if (x >= 0 && x <= width && y >= 0 && y <= height) seen.push([x, y, color]);
    });
    const pen = canvas.getContext("2d"), radius = zoom * Math.min(0.55 + 70 / Math.sqrt(seen.length), 3);
    for (const [x, y, color] of seen) {
      pen.fillStyle = palette[color];
      pen.beginPath();
      pen.arc(x, y, radius, 0, 2 * Math.PI);
      pen.fill();
    }
    const place = { xref: "x", yref: "y", x: x0, y: y1, sizex: x1 - x0, sizey: y1 - y0, sizing: "stretch" };
    return Plotly.relayout(plot, { images: [{ source: canvas.toDataURL(), layer: "below", ...place }] });
  }
  plot.on("plotly_relayout", paint);
  return Plotly.relayout(plot, { "xaxis.showgrid": false, "yaxis.showgrid": false }).then(paint);
}

// What `centers.rule: threshold` would find. Only the listed points can be counted, but no other
// point lies beyond a corner whose gamma or delta is above all of theirs.
function countCenters({ rho, delta, unlisted, noiseRho }, minRho, minDelta) {
  const takes = (value, index) => value > minRho && value >= (noiseRho ?? 0) && delta[index] > minDelta;
  const leastGamma = Math.max(minRho, noiseRho ?? 0) * Math.max(minDelta, 0);
  const exact = !unlisted || minDelta >= unlisted.delta || leastGamma > unlisted.gamma;
  return { count: rho.filter(takes).length, exact };
}

// As in the paper, only the rectangle's lower left corner matters.
function offerPicker(plot, listed) {
  const inputs = [element("min_rho"), element("min_delta")];
  const [topRho, topDelta] = [listed.rho, listed.delta].map((values) => Math.max(...values));
  function update() {
    const [minRho, minDelta] = inputs.map((input) => input.valueAsNumber || 0);
    const { count, exact } = countCenters(listed, minRho, minDelta);
    const centers = `${count.toLocaleString("en")} centre${count === 1 ? "" : "s"}`;
    element("taken").textContent = !count
      ? "This takes no centre."
      : `This takes ${exact ? centers : `at least ${centers}: it reaches points that are not listed`}.`;
    element("lines").hidden = !count;
    element("lines").textContent =
      `centers:\n  rule: threshold\n  min_rho: ${minRho}\n  min_delta: ${minDelta}`;
    const [x0, y0] = [[minRho, plot.layout.xaxis], [minDelta, plot.layout.yaxis]].map(([value, axis]) =>
      axis.type === "log" && value <= 0 ? 10 ** axis.range[0] : value);
    const [x1, y1] = [[topRho, plot.layout.xaxis], [topDelta, plot.layout.yaxis]].map(([top, axis]) =>
      Math.max(top, axis.type === "log" ? 10 ** axis.range[1] : axis.range[1]));
    const style = { fillcolor: "rgba(42, 111, 219, 0.1)", line: { color: "#2a6fdb", width: 1 } };
    const box = { type: "rect", x0, y0, x1, y1, ...style };
    const held = { "xaxis.autorange": false, "yaxis.autorange": false };
    Plotly.relayout(plot, { shapes: count ? [box] : [], selections: [], ...held });
  }
  plot.on("plotly_selected", (event) => {
    if (!event?.range) return;
    [event.range.x, event.range.y].forEach((ends, axis) => (inputs[axis].value = roundedLow(ends)));
    update();
  });
  inputs.forEach((input) => input.addEventListener("input", update));
}

// The lower end of a dragged side, without the digits that a pointer cannot mean.
function roundedLow(ends) {
  const low = Math.min(...ends), length = Math.max(...ends) - low;
  const extraDigits = Math.max(Math.ceil(Math.log10(Math.abs(low) / length)), 0) || 0;
  return Number(low.toPrecision(Math.min(3 + extraDigits, 15)));
}

function offerSorting(table) {
  const body = table.tBodies[0], alphabet = new Intl.Collator("en", { numeric: true });
  const number = (text) => Number(text.replace(/[,%]/g, ""));
  for (const button of table.querySelectorAll("button")) {
    let sign = 1;
    button.addEventListener("click", () => {
      sign = -sign;
      const rows = [...body.rows].map((row) => [row.cells[button.parentNode.cellIndex].textContent.trim(), row]);
      rows.sort(([a], [b]) => sign * (number(a) - number(b) || alphabet.compare(a, b)));
      body.append(...rows.map(([, row]) => row));
    });
  }
}

offerSorting(element("clusters"));
Promise.all([...document.querySelectorAll(".plot")].map(({ id }) => draw(id, report.figures[id]))).then(
  () => document.body.classList.add("drawn"),
);
