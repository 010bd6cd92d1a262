// The map: one canvas, which stays quick however many texts there are.

const canvas = $("map");
let spots = new Map();

function placeSpots() {
  const points = Object.entries(data.points).map(([row, point]) => [Number(row), point]);
  const extent = [0, 1].map((axis) => points.reduce((most, [, point]) => Math.max(most, point[axis]), 1));
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const scale = Math.min((width - 24) / extent[0], (height - 24) / extent[1]);
  const place = ([x, y]) => [width / 2 + (x - extent[0] / 2) * scale, height / 2 + (y - extent[1] / 2) * scale];
  spots = new Map(points.map(([row, point]) => [row, place(point)]));
}

function drawMap() {
  if (!spots.size) return;
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  const colour = (name) => style.getPropertyValue(`--${name}`);
  const radius = Math.max(0.8, Math.min(4, canvas.clientWidth / 5 / Math.sqrt(spots.size)));
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);

  for (const group of [loose, ...groups]) {
    const shade = (row) => {
      if (work.removed.has(row) && !labelOf(row)) return "junk";
      if (group === chosen) return "chosen";
      return labelOf(row) ? statusFor(labelOf(row)) : group === loose ? "junk" : "open";
    };
    for (const [name, rows] of bucketed(group.rows, shade)) {
      pen.fillStyle = colour(name);
      for (const row of rows) {
        pen.beginPath();
        pen.arc(...spots.get(row), radius, 0, 2 * Math.PI);
        pen.fill();
      }
    }
  }

  Object.assign(pen, { font: "600 11px system-ui", textAlign: "center", textBaseline: "middle" });
  Object.assign(pen, { fillStyle: colour("ink"), strokeStyle: colour("panel"), lineWidth: 3 });
  pen.lineJoin = "round";
  data.groups.forEach(({ rows }, number) => {
    if (number !== chosen.number && number >= 60) return; // more numbers would hide the dots
    pen.strokeText(number, ...spots.get(rows[0]));
    pen.fillText(number, ...spots.get(rows[0]));
  });
}

function rowAt({ offsetX, offsetY }) {
  let [best, least] = [null, 15 ** 2];
  spots.forEach(([x, y], row) => {
    const square = (x - offsetX) ** 2 + (y - offsetY) ** 2;
    if (square < least) [best, least] = [row, square];
  });
  return best;
}

canvas.onclick = (event) => void (rowAt(event) !== null && choose(rowAt(event)));
canvas.onmousemove = (event) => {
  const row = rowAt(event);
  Object.assign($("tip"), { hidden: row === null, textContent: data.texts[row]?.slice(0, 200) });
};
canvas.onmouseleave = () => ($("tip").hidden = true);
new ResizeObserver(() => (placeSpots(), drawMap())).observe(canvas);
matchMedia("(prefers-color-scheme: dark)").onchange = drawMap;
