"""Turns a target's points into a goal for whichever object is on the table."""

from dyg2t_robot.goals.bodies import body_goal
from dyg2t_robot.goals.goal import Goal
from dyg2t_robot.goals.ropes import rope_goal
from dyg2t_robot.tracking.body import Body
from dyg2t_robot.tracking.chain import Chain
from dyg2t_robot.tracking.shape import Shape
from hardware.settings import Points


def goal_for(target_m: Points, shape: Shape, name: str = "the target") -> Goal:
    if isinstance(shape, Body):
        return body_goal(target_m, shape, name)
    assert isinstance(shape, Chain)
    return rope_goal(target_m, shape, name)
