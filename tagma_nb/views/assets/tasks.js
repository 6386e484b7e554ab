/** @import { Row, TaskOutline } from "./messages.js" */

/** @typedef {TaskOutline & Row & { dependents: number[] }} Task A task's outline, with its latest row merged in. */

/** @param {TaskOutline[]} outlines */
export function createTasks(outlines) {
  /** @type {Task[]} */
  const tasks = outlines.map((outline, index) => ({
    ...outline,
    index,
    dependents: [],
    look: "idle",
    caption: "",
    status: "",
    progress: "",
    seconds: null,
    reason: "",
  }));
  for (const task of tasks) {
    for (const dependency of task.dependencies) tasks[dependency].dependents.push(task.index);
  }
  return tasks;
}

/**
 * The indexes of a task, its ancestors and its descendants.
 * @param {Task[]} tasks
 * @param {number} index
 */
export function lineage(tasks, index) {
  /** @param {"dependencies" | "dependents"} direction */
  const reachable = (direction) => {
    const visited = new Set([index]);
    for (const each of visited) {
      for (const next of tasks[each][direction]) visited.add(next);
    }
    return visited;
  };
  return new Set([...reachable("dependencies"), ...reachable("dependents")]);
}
