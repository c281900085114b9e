// Deterministic graph layout: adjacent nodes are close together, and no labels overlap.

const NODE_HEIGHT = 24;
const NODE_GAP = 8;
const ITERATIONS = 200;

// Fruchterman and Reingold's forces, with a centring force that keeps disconnected components together.
function computeSpringPositions(count, edges) {
  const points = Array.from({ length: count }, (_, i) => ({
    x: Math.sqrt(i + 0.5) * Math.cos(2.4 * i),
    y: Math.sqrt(i + 0.5) * Math.sin(2.4 * i),
  }));
  for (let iteration = 0; iteration < ITERATIONS; iteration++) {
    const forces = points.map(({ x, y }) => ({ x: -0.6 * x, y: -0.6 * y }));
    const applyForce = (i, j, strength) => {
      const [dx, dy] = [points[j].x - points[i].x, points[j].y - points[i].y];
      const factor = strength(Math.hypot(dx, dy) + 1e-3);
      forces[i].x += dx * factor;
      forces[i].y += dy * factor;
      forces[j].x -= dx * factor;
      forces[j].y -= dy * factor;
    };
    for (let i = 0; i < count; i++)
      for (let j = 0; j < i; j++) applyForce(i, j, (distance) => -1 / distance ** 2);
    for (const [i, j] of edges) applyForce(i, j, (distance) => 0.3 * distance);
    points.forEach((point, i) => {
      const step = Math.min(
        1,
        (0.5 * (1 - iteration / ITERATIONS)) / (Math.hypot(forces[i].x, forces[i].y) + 1e-9),
      );
      point.x += step * forces[i].x;
      point.y += step * forces[i].y;
    });
  }
  return points;
}

// Returns the free position nearest to `target` for a label of `width`, or undefined if the frame is full.
function findFreePosition(target, width, placed, frame) {
  let best,
    minDistance = Infinity;
  for (let y = NODE_HEIGHT / 2 + NODE_GAP; y <= frame.height - NODE_HEIGHT / 2 - NODE_GAP; y += 4) {
    const neighbours = placed.filter((other) => Math.abs(other.y - y) < NODE_HEIGHT + NODE_GAP);
    for (
      let x = width / 2 + NODE_GAP;
      x <= Math.max(width / 2 + NODE_GAP, frame.width - width / 2 - NODE_GAP);
      x += 4
    ) {
      const distance = Math.hypot(x - target.x, y - target.y);
      if (
        distance < minDistance &&
        neighbours.every((other) => Math.abs(other.x - x) >= (other.width + width) / 2 + NODE_GAP)
      ) {
        [best, minDistance] = [{ x, y, width }, distance];
      }
    }
  }
  return best;
}

// Returns the centre of each label in a frame of `width`, and the required height.
function computeLayout(widths, edges, width) {
  const points = computeSpringPositions(widths.length, edges);
  const area = widths.reduce((sum, each) => sum + (each + NODE_GAP) * (NODE_HEIGHT + NODE_GAP), 0);
  const frame = { width, height: Math.max(270, Math.round((2.1 * area) / width)) };
  const scaleCoordinates = (key, size) => {
    const values = points.map((point) => point[key]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const margin = Math.max(0.07, 0.5 / widths.length);
    return values.map(
      (value) => size * (high > low ? margin + (1 - 2 * margin) * createScale(low, high)(value) : 0.5),
    );
  };
  const [xs, ys] = [scaleCoordinates("x", frame.width), scaleCoordinates("y", frame.height)];
  const positions = [];
  while (positions.length < widths.length) {
    const index = positions.length;
    const position = findFreePosition({ x: xs[index], y: ys[index] }, widths[index], positions, frame);
    if (position) positions.push(position);
    else frame.height += NODE_HEIGHT + NODE_GAP;
  }
  return { places: positions, height: frame.height };
}
