export interface Problem {
  title?: string;
  detail?: string;
}

/** A wrong token gets a 403, but so do a wrong origin and an action that a token may not take. */
export const refusesToken = (status: number, { detail = "" }: Problem) =>
  status === 401 || (status === 403 && detail.includes("Bearer"));
