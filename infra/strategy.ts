/** How one password gives way to the next. */
export class Strategy {
  /** One password at a time: the old one stops working when the new one is set. Open sessions go on. */
  static inPlace(): Strategy {
    return new Strategy('in-place');
  }

  private constructor(readonly name: 'in-place') {}
}
