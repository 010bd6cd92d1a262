// The map: one canvas, which stays quick however many texts there are.

const canvas = document.getElementById("map");
const extent = [0, 1].map((axis) => data.points.reduce((most, p) => Math.max(most, p[axis]), 1));
const groupOfRow = data.texts.map(() => data.groups.length);
data.groups.forEach(({ rows }, group) => rows.forEach((row) => (groupOfRow[row] = group)));
let spots = [];

function placeSpots() {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const scale = Math.min((width - 24) / extent[0], (height - 24) / extent[1]);
  spots = data.points.map(([x, y]) => [
    width / 2 + (x - extent[0] / 2) * scale,
    height / 2 + (y - extent[1] / 2) * scale,
  ]);
}

function drawMap(chosen) {
  if (spots.length !== data.points.length) return;
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  const colour = (name) => style.getPropertyValue(`--${name}`);
  const radius = Math.max(0.8, Math.min(4, canvas.clientWidth / 5 / Math.sqrt(spots.length)));
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);

  function dots(rows, name) {
    pen.fillStyle = colour(name);
    for (const row of rows) {
      pen.beginPath();
      pen.arc(...spots[row], radius, 0, 2 * Math.PI);
      pen.fill();
    }
  }
  dots([...data.stragglers, ...removed], chosen === data.groups.length ? "chosen" : "junk");
  data.groups.forEach((_, at) => dots(keptRows(at), at === chosen ? "chosen" : statusOf(at)));

  Object.assign(pen, { font: "600 11px system-ui", textAlign: "center", textBaseline: "middle" });
  Object.assign(pen, { fillStyle: colour("ink"), strokeStyle: colour("panel"), lineWidth: 3 });
  pen.lineJoin = "round";
  data.groups.forEach(({ rows }, at) => {
    if (at !== chosen && at >= 60) return; // more numbers would hide the dots
    pen.strokeText(at, ...spots[rows[0]]);
    pen.fillText(at, ...spots[rows[0]]);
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
