"""Checks one frame against a camera's memory: is it moved, covered, blurred, discoloured or badly exposed?"""
