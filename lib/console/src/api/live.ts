// Keeps a view up to date. Each has one request under way at most, and none while the tab is hidden.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Cell } from "../cell";
import { queryString, type Query } from "./bytes";
import { asApiError, awaySince, get, type Answer, type ApiError, type Resource } from "./client";

/** After a failure `data` is the last that was known, unless the thing is gone. */
export interface Live<T> {
  data?: T;
  error?: ApiError;
}

const refreshes = new Cell(0);

/** Has every view ask again now. */
export function refresh() {
  refreshes.value += 1;
}

document.addEventListener("visibilitychange", refresh);
awaySince.listen(() => {
  if (awaySince.value === undefined) refresh();
});

/** Calls `load` again and again, and from the start whenever `key` changes. */
export function usePolled<T>(
  key: string,
  load: (signal: AbortSignal, last: T | undefined) => Promise<T>,
  pause = 2000,
): Live<T> {
  const [state, setState] = useState<Live<T> & { key?: string }>({});
  const latestLoad = useRef(load);
  latestLoad.current = load;

  useLayoutEffect(() => {
    const stop = new AbortController();
    let data: T | undefined;
    let timer: number | undefined;
    let busy = false;

    async function poll() {
      if (busy || document.hidden) return;
      clearTimeout(timer);
      busy = true;
      const seen = refreshes.value;
      let error: ApiError | undefined;
      try {
        data = await latestLoad.current(stop.signal, data);
      } catch (thrown) {
        error = asApiError(thrown);
        if (error.status === 404) data = undefined;
      }
      busy = false;
      if (stop.signal.aborted) return;
      setState({ key, data, error });
      timer = window.setTimeout(() => void poll(), seen === refreshes.value ? pause : 0);
    }

    void poll();
    const unlisten = refreshes.listen(() => void poll());
    return () => {
      stop.abort();
      clearTimeout(timer);
      unlisten();
    };
  }, [key, pause]);

  return state.key === key ? state : {};
}

export function useLive<R extends Resource>(
  resource: R,
  query: Query = {},
  pause?: number,
): Live<Answer<R>> {
  return usePolled(resource + queryString(query), (signal) => get(resource, query, signal), pause);
}
