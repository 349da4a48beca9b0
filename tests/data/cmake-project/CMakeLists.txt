cmake_minimum_required(VERSION 3.13)
project(similar C)
add_executable(similar main.c dot.c)
